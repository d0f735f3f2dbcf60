#pragma once

#include "base/json.hpp"
#include "base/time.hpp"

namespace gpufleet::reports {

/// What the Lease says of the controller.
struct Leader {
  enum class State {
    unknown,   // the Lease cannot be read
    no_lease,  // no controller has run, or it runs without leader election
    none,      // the Lease was released, or has run out
    leading,
  };
  State state = State::unknown;
  std::string holder;   // the present or the last one
  std::string message;  // why none leads, or none may
  bool operator==(const Leader&) const = default;
};
std::string_view name_of(Leader::State state);

/// `lease` is null if there is none.
Leader leader_of(const Json& lease, WallTime now);

}  // namespace gpufleet::reports
