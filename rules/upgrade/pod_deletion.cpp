#include "rules/upgrade/pod_deletion.hpp"

#include "base/check.hpp"

namespace gpufleet::rules {

bool DriverPodDeletion::is_gone(const kube::ApiError& error) {
  // A conflict means that the name belongs to another pod now.
  return error.kind == kube::ApiError::Kind::not_found || error.kind == kube::ApiError::Kind::conflict;
}

void DriverPodDeletion::answered(const std::optional<kube::ApiError>& error) {
  check(pod_ != nullptr, "an answer follows a deletion");
  const bool gone = !error || is_gone(*error);
  if (gone) deleted_uid_ = pod_->uid;
  outcome_unknown_ = !gone && (outcome_unknown_ || error->outcome_unknown());
  if (!outcome_unknown_) pod_ = nullptr;
  // With no answer at all, the Node cannot be written either.
  refusal_ = !gone && error->answered() ? "cannot delete the driver pod: " + error->message : "";
}

void DriverPodDeletion::apply_to(std::vector<PodPtr>& pods) const {
  for (PodPtr& pod : pods) {
    if (pod->uid != deleted_uid_ || pod->deleting) continue;
    auto marked = std::make_shared<Pod>(*pod);
    marked->deleting = true;
    pod = std::move(marked);
  }
}

}  // namespace gpufleet::rules
