#pragma once

#include "tests/sim/api_server.hpp"
#include "tests/sim/intent.hpp"

namespace gpufleet::sim {

/// The cluster at the moment of a controller's write, with all that it has been since that controller's horizon.
/// Watches lag, each by its own amount, so a write is wrong only if no mixture of those states would allow it.
class Evidence {
 public:
  Evidence(const Store& store, const Intents& intents, const Horizon& horizon);

  /// Whether something held of every intent.
  bool always(const std::function<bool(const Intent&)>& holds) const;
  /// Whether the object existed throughout, and something held of each version.
  bool always(const Version& object, const std::function<bool(const Version&)>& holds) const;
  bool ever(const Version& object, const std::function<bool(const Version&)>& holds) const;

  /// What a budget over some drivers has to carry.
  struct Load {
    int most_nodes = 0;
    int least_unavailable = 0;  // cordoned, NotReady or in flight
    int least_in_flight = 0;    // but for failed nodes that are skipped
  };
  Load load(const std::function<bool(std::string_view driver)>& covers) const;

  bool surely_several_defaults() const;
  bool surely_in_conflict() const;

  const Store& store;
  const Horizon horizon;
  const std::vector<const Intent*> intents;

 private:
  /// Every driver that the node may have counted for. It holds "" if that may have been none.
  std::vector<std::string_view> possible_drivers(const Version& node) const;
};

}  // namespace gpufleet::sim
