#include "reports/disruption.hpp"

#include <set>

#include "rules/upgrade/eviction.hpp"

namespace gpufleet::reports {
namespace {

std::vector<WorkloadPtr> other_than(std::vector<WorkloadPtr> pods, const std::vector<WorkloadPtr>& left_out) {
  std::erase_if(
      pods, [&](const WorkloadPtr& pod) { return std::find(left_out.begin(), left_out.end(), pod) != left_out.end(); });
  return pods;
}

/// The eviction API lets a pod that is not ready go for free, unless its application is short of healthy pods.
bool costs_a_disruption(const Workload& pod, const Json& budget) {
  if (pod.ready) return true;
  if (text_at(budget, {"spec", "unhealthyPodEvictionPolicy"}) == "AlwaysAllow") return false;
  const std::int64_t desired = number_at(budget, {"status", "desiredHealthy"});
  return desired == 0 || number_at(budget, {"status", "currentHealthy"}) < desired;
}

std::vector<WorkloadPtr> covered_by(const Json& budget, const std::vector<WorkloadPtr>& pods_of_namespace) {
  const Json& given = at(budget, {"spec", "selector"});
  const auto selector = Selector::from_json(given);
  std::vector<WorkloadPtr> covered;
  if (given.is_null() || !selector) return covered;
  std::copy_if(pods_of_namespace.begin(), pods_of_namespace.end(), std::back_inserter(covered),
               [&](const WorkloadPtr& pod) { return selector->matches(pod->labels); });
  return covered;
}

}  // namespace

Disruption disruption_of(const std::vector<WorkloadPtr>& workloads, const UpgradePolicy& policy) {
  Disruption disruption;
  if (policy.wait_for) disruption.awaited = jobs_to_wait_for(workloads, *policy.wait_for);
  const auto left = policy.wait_timeout == Duration{} ? other_than(workloads, disruption.awaited) : workloads;
  const Clearance gpu_pods = gpu_pods_to_evict(left, policy.pod_deletion);
  const Clearance clearance =
      !gpu_pods.refusal.empty() && policy.drain_enabled ? pods_to_drain(left, policy) : gpu_pods;
  disruption.failure = clearance.refusal;
  if (!clearance.refusal.empty()) return disruption;
  disruption.evicted = clearance.pods;
  std::erase_if(disruption.evicted, [](const WorkloadPtr& pod) { return pod->deleting; });
  if (const auto spared = other_than(gpu_pods.pods, clearance.pods); !spared.empty()) {
    disruption.failure = "the drain spares " + name_pods(spared) + ", on a GPU";
  }
  return disruption;
}

Json budgets_in_the_way(const Json& disruption_budgets, const std::vector<WorkloadPtr>& evicted) {
  std::map<std::string, std::vector<WorkloadPtr>> running;  // by namespace
  for (const WorkloadPtr& pod : evicted) {
    if (pod->phase == Phase::running) running[pod->namespace_name].push_back(pod);
  }
  std::vector<std::vector<WorkloadPtr>> covered;
  std::map<WorkloadPtr, int> budgets_of;
  for (const Json& budget : disruption_budgets) {
    covered.push_back(covered_by(budget, running[text_at(budget, {"metadata", "namespace"})]));
    for (const WorkloadPtr& pod : covered.back()) ++budgets_of[pod];
  }

  Json found = Json::array();
  for (std::size_t index = 0; index < covered.size(); ++index) {
    const Json& budget = disruption_budgets[index];
    std::vector<WorkloadPtr>& pods = covered[index];
    // The API refuses to evict a pod that several budgets cover.
    const bool overlaps = std::any_of(pods.begin(), pods.end(), [&](const auto& pod) { return budgets_of[pod] > 1; });
    if (!overlaps) std::erase_if(pods, [&](const WorkloadPtr& pod) { return !costs_a_disruption(*pod, budget); });
    const std::int64_t allowed = number_at(budget, {"status", "disruptionsAllowed"});
    if (!overlaps && std::ssize(pods) <= allowed) continue;
    std::set<std::string> nodes;
    for (const WorkloadPtr& pod : pods) nodes.insert(pod->node);
    found.push_back({{"name", text_at(budget, {"metadata", "namespace"}) + "/" + text_at(budget, {"metadata", "name"})},
                     {"disruptionsAllowed", allowed},
                     {"blocks", overlaps || allowed == 0},
                     {"overlaps", overlaps},
                     {"pods", names_of(pods)},
                     {"nodes", nodes}});
  }
  return found;
}

std::vector<std::string> names_of(const std::vector<WorkloadPtr>& pods) {
  std::vector<std::string> names;
  names.reserve(pods.size());
  for (const WorkloadPtr& pod : pods) names.push_back(pod->namespace_name + "/" + pod->name);
  return names;
}

}  // namespace gpufleet::reports
