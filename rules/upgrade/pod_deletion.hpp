#pragma once

#include "kube/model/api_error.hpp"
#include "rules/model/pod.hpp"

namespace gpufleet::rules {

/// The deletion of a node's driver pod. It is repeated until its outcome is certain, so that it cannot be applied after
/// the node has given up its slot.
class DriverPodDeletion {
 public:
  void begin(PodPtr pod) { pod_ = std::move(pod); }
  void answered(const std::optional<kube::ApiError>& error);
  /// Whether the pod is gone although the request failed like this.
  static bool is_gone(const kube::ApiError& error);

  /// The pod that has to be deleted before anything else is decided, or null.
  const PodPtr& pod() const { return pod_; }
  /// Why the server would not delete it, for the node's reason.
  const std::string& refusal() const { return refusal_; }
  void clear_refusal() { refusal_.clear(); }
  /// Marks the deleted pod as deleting, since the watch shows that only later.
  void apply_to(std::vector<PodPtr>& pods) const;

 private:
  PodPtr pod_;
  bool outcome_unknown_ = false;
  std::string refusal_;
  std::string deleted_uid_;
};

}  // namespace gpufleet::rules
