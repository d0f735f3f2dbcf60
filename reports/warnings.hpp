#pragma once

#include "reports/cluster_snapshot.hpp"

namespace gpufleet::reports {

/// What is valid but likely a mistake, such as a policy that names a driver that does not exist.
std::vector<std::string> warnings_of(const ClusterSnapshot& snapshot);

}  // namespace gpufleet::reports
