#pragma once

#include "cli/common/cluster.hpp"
#include "reports/plan/plan.hpp"

namespace gpufleet::cli {

/// The pods of these nodes and the cluster's PodDisruptionBudgets, from one list of each.
/// What had to be assumed is added to `notes`.
Result<reports::NodeWorkloads> read_node_workloads(Cluster& cluster, const std::set<std::string>& nodes, bool draining,
                                                   std::vector<std::string>& notes);

}  // namespace gpufleet::cli
