#pragma once

#include "reports/cluster_snapshot.hpp"

namespace gpufleet::reports {

/// Who owns a node and why, what it runs and should run, and what it waits for, in the form of
/// `gpufleet explain -o json`. For a node that the survey does not list, it says that there is no GPU.
Json explain_node(const ClusterSnapshot& snapshot, const std::string& name, WallTime now);

}  // namespace gpufleet::reports
