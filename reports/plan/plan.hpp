#pragma once

#include "reports/cluster_snapshot.hpp"

namespace gpufleet::reports {

struct NodeWorkloads {
  std::vector<WorkloadPtr> workloads;
  Json disruption_budgets = Json::array();
};

/// Gives the pods of these nodes. `draining` says that pods without a GPU may be evicted too.
using NodeWorkloadsReader = std::function<Result<NodeWorkloads>(const std::set<std::string>& nodes, bool draining)>;

/// What applying these objects would do, in the form of `gpufleet plan -o json`. The survey is left as the cluster
/// would be before any node got a slot. The reader is called at most once, and only if workloads matter.
Result<Json> make_plan(ClusterSnapshot& snapshot, const std::vector<ObjectPtr>& objects,
                       const NodeWorkloadsReader& read_node_workloads, WallTime now);

/// How a node's driver would change, as in a plan: "upgrade", "restartInPlace", "install", "remove" or "none".
std::string_view action_of(const NodeFacts& facts);
/// Why that and nothing gentler, for people. Empty if its driver pod stays.
std::string cause_of(const NodeFacts& facts);

/// The image of the driver manager in a DaemonSet, or empty.
std::string manager_image_of(const Object& daemon_set);

}  // namespace gpufleet::reports
