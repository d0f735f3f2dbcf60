#pragma once

#include <set>

#include "kube/model/api_error.hpp"
#include "rules/upgrade/node_step.hpp"

namespace gpufleet::rules {

/// A node's pods as they were last read, and the evictions that were sent for them. It exists only while the node's
/// steps ask for its pods.
class WorkloadReading {
 public:
  explicit WorkloadReading(PodRead depth) : depth_(depth) {}

  void listed(Result<std::vector<WorkloadPtr>> answer);
  /// Those of `pods` whose eviction is neither under way, accepted nor backing off. They count as sent.
  std::vector<WorkloadPtr> send_evictions(const std::vector<WorkloadPtr>& pods, SteadyTime now);
  /// Returns whether the eviction was refused.
  bool eviction_answered(const Workload& pod, const std::optional<kube::ApiError>& error, SteadyTime now,
                         double jitter);

  PodRead depth() const { return depth_; }
  std::string eviction_refusal() const { return refusals_.empty() ? "" : refusals_.begin()->second.text; }
  void describe_to(NodeContext& context) const;
  /// When the refused evictions are to be sent again.
  std::optional<SteadyTime> retry_at() const { return retry_at_; }
  /// As "namespace/name", or empty.
  std::string blocking_pdb() const { return refusals_.empty() ? "" : refusals_.begin()->second.pdb; }

 private:
  struct Refusal {
    std::string text;
    std::string pdb;
  };

  PodRead depth_;
  std::optional<std::vector<WorkloadPtr>> workloads_;
  std::string read_error_;
  std::set<std::string> sent_;               // by UID
  std::map<std::string, Refusal> refusals_;  // by UID
  std::set<std::string> first_listed_;       // UIDs
  int late_evictions_ = 0;                   // of pods that came after those
  int rounds_refused_ = 0;
  std::optional<SteadyTime> retry_at_;
};

}  // namespace gpufleet::rules
