#pragma once

#include "cli/common/cluster.hpp"
#include "reports/status/leader.hpp"

namespace gpufleet::cli {

/// From the Lease in the controller's namespace.
reports::Leader read_leader(Cluster& cluster, const std::string& home);

}  // namespace gpufleet::cli
