#pragma once

#include "reports/cluster_snapshot.hpp"

namespace gpufleet::reports {

/// How far each driver is, in the form of `gpufleet status -o json`. Its size does not grow with the fleet.
/// With names, it holds only those drivers, and fails if one is unknown.
Result<Json> progress_of(const ClusterSnapshot& snapshot, const std::vector<std::string>& names, WallTime now);

enum class Ending {
  none,      // it goes on, or will by itself, or waits for a person who knows
  complete,  // the controller has seen every spec, and every node runs it
  stopped,   // something has failed, and it will not end until that is mended
};

Ending ending_of(const Json& progress);

/// Why a driver's queued nodes get no slot, as an array of {reason, message, nodes}, with `policy` if one is the cause.
Json slot_blocks(const ClusterSnapshot& snapshot, const UpgradeBudget& budget);

/// What is valid but likely a mistake, such as a policy that names a driver that does not exist.
std::vector<std::string> warnings_of(const ClusterSnapshot& snapshot);

}  // namespace gpufleet::reports
