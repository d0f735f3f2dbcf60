#include "reports/plan/disruption.hpp"

#include <algorithm>

#include "rules/upgrade/eviction.hpp"

namespace gpufleet::reports {

using namespace rules;

Disruption disruption_of(std::vector<WorkloadPtr> workloads, const UpgradePolicy& policy) {
  const auto awaited = policy.wait_for ? jobs_to_wait_for(workloads, *policy.wait_for) : std::vector<WorkloadPtr>();
  // With no timeout, they have all finished before anything is evicted.
  if (policy.wait_timeout == Duration{}) {
    for (const WorkloadPtr& job : awaited) std::erase(workloads, job);
  }
  if (std::string obstacle = why_gpus_cannot_be_freed(workloads); !obstacle.empty())
    return {awaited, {}, std::move(obstacle)};
  Clearance clearance = clearance_in(UpgradeState::pod_deletion, workloads, policy);
  if (!clearance.refusal.empty() && drain_follows(UpgradeState::pod_deletion, policy)) {
    clearance = clearance_in(UpgradeState::drain, workloads, policy);
  }
  if (!clearance.refusal.empty()) return {awaited, {}, clearance.refusal};
  return {awaited, clearance.evictions(), clearance.shortfall};
}

std::vector<std::string> names_of(const std::vector<WorkloadPtr>& pods) {
  std::vector<std::string> names;
  names.reserve(pods.size());
  for (const WorkloadPtr& pod : pods) names.push_back(pod->namespace_name + "/" + pod->name);
  return names;
}

}  // namespace gpufleet::reports
