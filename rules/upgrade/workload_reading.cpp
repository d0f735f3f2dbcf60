#include "rules/upgrade/workload_reading.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/backoff.hpp"

namespace gpufleet::rules {
namespace {

constexpr Backoff refused_eviction_backoff{std::chrono::milliseconds(500), std::chrono::seconds(10)};

}  // namespace

void WorkloadReading::listed(Result<std::vector<WorkloadPtr>> answer) {
  read_error_ = answer ? "" : answer.error().message();
  if (!answer) return;
  if (!workloads_) {
    for (const WorkloadPtr& pod : *answer) first_listed_.insert(pod->uid);
  }
  workloads_ = std::move(*answer);
  std::erase_if(refusals_, [&](const auto& refusal) {
    return std::none_of(workloads_->begin(), workloads_->end(),
                        [&](const WorkloadPtr& pod) { return pod->uid == refusal.first && !pod->deleting; });
  });
}

std::vector<WorkloadPtr> WorkloadReading::send_evictions(const std::vector<WorkloadPtr>& pods, SteadyTime now) {
  if (retry_at_ && now >= *retry_at_) {
    retry_at_.reset();
    for (const auto& [uid, refusal] : refusals_) sent_.erase(uid);
  }
  std::vector<WorkloadPtr> due;
  for (const WorkloadPtr& pod : pods) {
    if (sent_.insert(pod->uid).second) due.push_back(pod);
  }
  return due;
}

bool WorkloadReading::eviction_answered(const Workload& pod, const std::optional<kube::ApiError>& error, SteadyTime now,
                                        double jitter) {
  if (!error || error->kind == kube::ApiError::Kind::not_found) {
    refusals_.erase(pod.uid);
    if (!error && !first_listed_.contains(pod.uid)) ++late_evictions_;
    return false;
  }
  const std::string name = fmt::format("{}/{}", pod.namespace_name, pod.name);
  Refusal& refusal = refusals_[pod.uid];
  refusal.pdb = error->pdb.empty() ? "" : fmt::format("{}/{}", pod.namespace_name, error->pdb);
  refusal.text = error->pdb.empty()
                     ? fmt::format("cannot evict pod {}: {}", name, error->message)
                     : fmt::format("PodDisruptionBudget {} does not allow evicting pod {}", refusal.pdb, name);
  if (!retry_at_) retry_at_ = now + refused_eviction_backoff.after(++rounds_refused_, jitter);
  return true;
}

void WorkloadReading::describe_to(NodeContext& context) const {
  context.workloads = workloads_ ? &*workloads_ : nullptr;
  context.workloads_read = depth_;
  context.read_error = read_error_;
  context.late_evictions = late_evictions_;
  context.eviction_refusal = eviction_refusal();
}

}  // namespace gpufleet::rules
