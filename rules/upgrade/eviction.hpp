#pragma once

#include "rules/model/pod.hpp"
#include "rules/model/upgrade_policy.hpp"
#include "rules/model/upgrade_state.hpp"

namespace gpufleet::rules {

/// The pods that stand between a node and its driver's restart.
struct Clearance {
  std::vector<WorkloadPtr> pods;  // to be evicted, or already on their way out; in name order
  std::string refusal;            // set if the policy forbids evicting one of them; then none is evicted
  std::string shortfall;          // set if a pod would still use a GPU after all of them have gone

  /// Those of the pods that are not yet on their way out.
  std::vector<WorkloadPtr> evictions() const;
};

/// What a node clears in pod-deletion-required or in drain-required.
Clearance clearance_in(UpgradeState state, const std::vector<WorkloadPtr>& workloads, const UpgradePolicy& policy);
/// Whether a node that cannot clear its pods in this state goes on to a drain. If not, it fails.
bool drain_follows(UpgradeState state, const UpgradePolicy& policy);

/// The pods that keep the driver in use, in name order.
std::vector<WorkloadPtr> gpu_pods(const std::vector<WorkloadPtr>& workloads);
/// Set if one of those would be started again at once. Then no eviction or drain is worth its cost.
std::string why_gpus_cannot_be_freed(const std::vector<WorkloadPtr>& workloads);
Clearance gpu_pods_to_evict(const std::vector<WorkloadPtr>& workloads, const EvictionPolicy& policy);
Clearance pods_to_drain(const std::vector<WorkloadPtr>& workloads, const UpgradePolicy& policy);
/// The Running and Pending pods that match, in name order.
std::vector<WorkloadPtr> jobs_to_wait_for(const std::vector<WorkloadPtr>& workloads, const Selector& selector);

/// "pod jobs/train", or "pod jobs/train and 2 more".
std::string name_pods(const std::vector<WorkloadPtr>& pods);

}  // namespace gpufleet::rules
