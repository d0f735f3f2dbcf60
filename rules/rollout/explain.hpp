#pragma once

// Says, for a policy's status and for each queued node, why nodes wait.

#include "rules/rollout/tracking.hpp"

namespace gpufleet::rules::rollout {

/// What keeps every node of the track's driver from starting, whether or not any wants to.
std::vector<Block> gates_of(const Track& track, WallTime now);

/// `workloads_known`: whether the pods of the fleet are listed.
PolicyStatus status_of(const Governor& governor, bool workloads_known, WallTime now);

/// Why the driver's queued nodes wait, protected ones aside. Each change of it is written to all of them, so it names
/// all the budgets together, and not whichever is full at the moment.
std::string queue_reason(const Mirror& mirror, WallTime now);

}  // namespace gpufleet::rules::rollout
