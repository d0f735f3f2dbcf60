// When queued nodes are to be closed to new pods. Steering carries that out.
#pragma once

#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission {

/// `sharers` are the drivers that may share a budget or a job with this one, and itself. `shut` are its
/// shut_rollout_gates.
Steering::Mode steering_mode(const DriverState& driver, const std::vector<DriverState*>& sharers, const Answers& shut,
                             const Gates& gates, const Moment& moment);

/// Whether the node could start if its jobs were to end.
bool could_start_when_free(const DriverState& driver, const std::string& uid);

}  // namespace gpufleet::rules::admission
