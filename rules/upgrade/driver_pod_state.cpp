#include "rules/upgrade/driver_pod_state.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"
#include "rules/upgrade/driver_trouble.hpp"
#include "rules/upgrade/node_labels.hpp"

namespace gpufleet::rules {

const Target* DriverPodState::target() const {
  const PoolViewPtr& pool = facts_.assignment.pool;
  return pool && pool->target ? &*pool->target : nullptr;
}

TemplateHash DriverPodState::wanted_template() const {
  return target() != nullptr ? target()->facts.hash : "none";
}

bool DriverPodState::is_unmanaged() const {
  return facts_.assignment.leave_unchanged || !facts_.assignment.pool_problem.empty() || turned_off(facts_);
}

bool DriverPodState::waits_for_safe_load() const {
  return !edit_.annotation(annotation::safe_load).empty();
}

bool DriverPodState::is_stale() const {
  // An orphan goes even with no target: it may be what keeps the wanted DaemonSet from being created.
  if (is_being_replaced()) return target() != nullptr || !facts_.assignment.pool || pod_->daemon_set_uid.empty();
  return has_live_pod() && need_ != Need::none && need_ != Need::unknown;
}

bool DriverPodState::is_undecided() const {
  if (!has_live_pod()) return facts_.assignment.pool && target() == nullptr;
  return need_ == Need::unknown && !is_stale();
}

bool DriverPodState::lacks_pool_labels() const {
  if (has_live_pod() && pod_->scheduled) return false;
  if (facts_.assignment.pool && target() == nullptr) return false;
  return !has_pool_labels(edit_, facts_.assignment);
}

bool DriverPodState::is_as_wanted() const {
  if (is_unmanaged()) return turned_off(facts_) || !pod_ || (pod_->ready && !pod_->deleting);
  if (!facts_.assignment.pool) return !pod_ && has_pool_labels(edit_, facts_.assignment);
  return is_current() && pod_->ready;
}

std::string DriverPodState::waiting_for() const {
  if (!pod_ || !pod_->scheduled) {
    if (std::string obstacle = why_cannot_start(facts_); !obstacle.empty()) return obstacle;
  }
  if (std::string refusal = why_no_driver_pod(facts_); !refusal.empty()) return refusal;
  if (!pod_) return "waiting for a driver pod";
  if (has_live_pod() && pod_->scheduled && need_ == Need::unknown) {
    return "waiting for the driver's DaemonSet to take its template";
  }
  return waiting_for_pod(*pod_);
}

}  // namespace gpufleet::rules
