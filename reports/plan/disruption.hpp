#pragma once

#include "rules/model/pod.hpp"
#include "rules/model/upgrade_policy.hpp"

namespace gpufleet::reports {

/// What a full upgrade would do to the workloads of one node.
struct Disruption {
  std::vector<rules::WorkloadPtr> awaited;  // under waitForCompletion
  std::vector<rules::WorkloadPtr> evicted;  // awaited ones too, if that wait has a timeout
  std::string failure;                      // why the node would end in upgrade-failed
};

/// It supposes that every eviction which the policy allows succeeds in time.
Disruption disruption_of(std::vector<rules::WorkloadPtr> workloads, const rules::UpgradePolicy& policy);

/// "namespace/name" of each.
std::vector<std::string> names_of(const std::vector<rules::WorkloadPtr>& pods);

}  // namespace gpufleet::reports
