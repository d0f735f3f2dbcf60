#pragma once

#include "rules/upgrade/need.hpp"
#include "rules/upgrade/node_edit.hpp"

namespace gpufleet::rules {

/// How the driver pod of a node in flight compares with the one that it should have.
/// It refers to the edit and the record, so its answers follow their changes.
class DriverPodState {
 public:
  DriverPodState(const NodeFacts& facts, const NodeEdit& edit, const UpgradeRecord& record)
      : facts_(facts), edit_(edit), record_(record), pod_(driver_pod(facts)), need_(pod_need(facts)) {}

  /// Null if there is none.
  const PodPtr& pod() const { return pod_; }
  /// Null if the node has no pool, or the pool's DaemonSet is missing or changing.
  const Target* target() const;
  TemplateHash wanted_template() const;

  /// Its driver was deleted, disabled or turned off during the upgrade.
  bool is_unmanaged() const;
  /// It has no driver and gets none, so there is nothing to clear its workloads for.
  bool is_driverless() const { return !pod_ && !facts_.assignment.pool; }
  bool has_live_pod() const { return pod_ && !pod_->deleting; }
  bool waits_for_safe_load() const;

  /// The pod may stay.
  bool is_current() const { return has_live_pod() && need_ == Need::none && !is_being_replaced(); }
  /// The pod must go.
  bool is_stale() const;
  /// The watches do not yet tell whether the pod must go.
  bool is_undecided() const;
  /// No pod runs, and none can come until the node is labelled for its pool.
  bool lacks_pool_labels() const;
  /// The wanted pod is ready, or none is wanted and none is left.
  bool is_as_wanted() const;

  /// For people: why the new pod that it needs could not start. Empty if it could, or is on the node already.
  std::string why_no_new_pod() const { return is_current() && pod_->scheduled ? "" : why_cannot_start(facts_); }
  /// For people: why it is not as wanted.
  std::string waiting_for() const;

 private:
  bool is_being_replaced() const { return has_live_pod() && pod_->uid == record_.replacing; }

  const NodeFacts& facts_;
  const NodeEdit& edit_;
  const UpgradeRecord& record_;
  const PodPtr pod_;
  const Need need_;
};

}  // namespace gpufleet::rules
