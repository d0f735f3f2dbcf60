#include "rules/upgrade/eviction.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

template <class Test>
std::vector<WorkloadPtr> pods_where(const std::vector<WorkloadPtr>& workloads, Test test) {
  std::vector<WorkloadPtr> chosen;
  std::copy_if(workloads.begin(), workloads.end(), std::back_inserter(chosen),
               [&](const WorkloadPtr& pod) { return test(*pod); });
  std::sort(chosen.begin(), chosen.end(), [](const WorkloadPtr& a, const WorkloadPtr& b) {
    return std::tie(a->namespace_name, a->name) < std::tie(b->namespace_name, b->name);
  });
  return chosen;
}

/// Evicting these is useless: the DaemonSet or the kubelet would start them again.
bool comes_back(const Workload& pod) {
  const bool of_daemon_set = pod.controller_kind == "DaemonSet" && !pod.daemon_set_missing;
  return pod.mirror || (of_daemon_set && pod.phase != Phase::finished);
}

std::string objection(const Workload& pod, const EvictionPolicy& policy, std::string_view section) {
  if (pod.phase == Phase::finished || pod.deleting) return "";
  const auto needs = [&](std::string_view fact, std::string_view setting) {
    return fmt::format("pod {}/{} {}; evicting it needs {}.{}", pod.namespace_name, pod.name, fact, section, setting);
  };
  if (pod.daemon_set_missing && !policy.force) return needs("belongs to a DaemonSet that is gone", "force");
  if (pod.empty_dir && !policy.delete_empty_dir) return needs("has an emptyDir volume", "deleteEmptyDir");
  if (pod.controller_kind.empty() && !policy.force) return needs("has no controller", "force");
  return "";
}

Clearance clear(std::vector<WorkloadPtr> pods, const EvictionPolicy& policy, std::string_view section) {
  Clearance clearance{std::move(pods), ""};
  for (const auto& pod : clearance.pods) {
    clearance.refusal = objection(*pod, policy, section);
    if (!clearance.refusal.empty()) break;
  }
  return clearance;
}

}  // namespace

Clearance gpu_pods_to_evict(const std::vector<WorkloadPtr>& workloads, const EvictionPolicy& policy) {
  const auto holds_a_gpu = [](const Workload& pod) {
    return pod.uses_gpu && pod.phase != Phase::finished && !comes_back(pod);
  };
  return clear(pods_where(workloads, holds_a_gpu), policy, "podDeletion");
}

Clearance pods_to_drain(const std::vector<WorkloadPtr>& workloads, const UpgradePolicy& policy) {
  const auto is_drained = [&](const Workload& pod) {
    // An orphaned driver pod has no DaemonSet to mark it, and must still be the last to go.
    return !comes_back(pod) && !is_driver(pod.labels.get(label::component), pod.labels.get("app")) &&
           !pod.labels.is_true(label::drain_skip) && policy.drain_selector.matches(pod.labels);
  };
  return clear(pods_where(workloads, is_drained), policy.drain, "drain");
}

std::vector<WorkloadPtr> jobs_to_wait_for(const std::vector<WorkloadPtr>& workloads, const Selector& selector) {
  return pods_where(workloads,
                    [&](const Workload& pod) { return pod.phase != Phase::finished && selector.matches(pod.labels); });
}

std::string name_pods(const std::vector<WorkloadPtr>& pods) {
  if (pods.empty()) return "no pod";
  const std::string first = fmt::format("pod {}/{}", pods.front()->namespace_name, pods.front()->name);
  return pods.size() == 1 ? first : fmt::format("{} and {} more", first, pods.size() - 1);
}

}  // namespace gpufleet::rules
