#pragma once

#include "rules/model/pod.hpp"
#include "rules/model/upgrade_policy.hpp"

namespace gpufleet::rules {

/// The pods that stand between a node and its driver's restart.
struct Clearance {
  std::vector<WorkloadPtr> pods;  // to be evicted, or already on their way out; in name order
  std::string refusal;            // set if the policy forbids evicting one of them; then none is evicted
};

Clearance gpu_pods_to_evict(const std::vector<WorkloadPtr>& workloads, const EvictionPolicy& policy);
Clearance pods_to_drain(const std::vector<WorkloadPtr>& workloads, const UpgradePolicy& policy);
/// The Running and Pending pods that match, in name order.
std::vector<WorkloadPtr> jobs_to_wait_for(const std::vector<WorkloadPtr>& workloads, const Selector& selector);

/// "pod jobs/train", or "pod jobs/train and 2 more".
std::string name_pods(const std::vector<WorkloadPtr>& pods);

}  // namespace gpufleet::rules
