#pragma once

// What full upgrades would do to the workloads of their nodes.

#include "rules/driver/driver.hpp"

namespace gpufleet::reports {

using namespace rules;

struct Disruption {
  std::vector<WorkloadPtr> awaited;  // under waitForCompletion
  std::vector<WorkloadPtr> evicted;  // awaited ones too, if that wait has a timeout
  std::string failure;               // why the node would end in upgrade-failed
};

/// For one node. It supposes that every eviction which the policy allows succeeds in time.
Disruption disruption_of(const std::vector<WorkloadPtr>& workloads, const UpgradePolicy& policy);

/// The PodDisruptionBudgets that now allow fewer disruptions than these evictions need, as an array of
/// {name, disruptionsAllowed, blocks, pods, nodes}. One that blocks lets none of its pods go; any other lets them go
/// only as fast as their replacements become ready.
Json budgets_in_the_way(const Json& disruption_budgets, const std::vector<WorkloadPtr>& evicted);

/// "namespace/name" of each.
std::vector<std::string> names_of(const std::vector<WorkloadPtr>& pods);

}  // namespace gpufleet::reports
