#pragma once

#include "rules/objects.hpp"

namespace gpufleet::rules {

/// What a new leader must know to go on with a node that holds a slot. It is stored as JSON in annotation::upgrade.
struct Flight {
  enum class Mode { full, in_place, requested };
  enum class Failure { none, eviction, restart, validation };

  std::string slot;  // the driver whose budget it counts against
  Mode mode = Mode::requested;
  std::string owner;  // where it is going, so that a move can finish during a conflict
  std::string pool;
  WallTime since;         // when it entered its state, or began on another template
  std::string attempt;    // identity of the template that it last tried
  std::string revision;   // and the driver revision of that
  std::string digest;     // under which its workloads run on, from a restart in place until they have gone
  std::string replacing;  // UID of the pod that its labels have moved away from
  bool held = false;      // its need is unknown, so it evicts nothing and that time does not count
  Failure failure = Failure::none;
  int failed_evictions = 0;

  /// Unset if the node has none, as when upstream admitted it.
  static std::optional<Flight> of(const Node& node);
  std::string text() const;
  bool operator==(const Flight&) const = default;
};

/// Whether workloads run on, from a restart in place, while the node's next driver pod is still to be made.
bool is_exposed(const Flight& flight, const std::vector<PodPtr>& pods);

}  // namespace gpufleet::rules
