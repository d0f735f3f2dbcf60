#include "base/backoff.hpp"
#include "rules/model/names.hpp"
#include "rules/upgrade/states/states.hpp"
#include "rules/upgrade/unadmitted.hpp"

namespace gpufleet::rules {
namespace {

constexpr Backoff failed_eviction_backoff{std::chrono::seconds(30), std::chrono::minutes(10)};

/// Whether a failure that evictions may cure has had its pause.
bool retry_is_due(NodeUpgrade& upgrade) {
  const UpgradeRecord& record = upgrade.record;
  const DriverPodState& driver = upgrade.driver_pod;
  const bool crashes_in_place =
      record.mode == UpgradeRecord::Mode::in_place && driver.is_current() && driver.pod()->restarts > most_restarts;
  if (record.failure != UpgradeRecord::Failure::eviction && !crashes_in_place) return false;
  return upgrade.timed_out(record.since, failed_eviction_backoff.after(record.failed_evictions));
}

/// A node that was lost in flight may not have been cleared, and the driver manager fails while the GPUs are in use.
bool has_returned_uncleared(const NodeUpgrade& upgrade) {
  if (!upgrade.record.node_at_fault || !upgrade.facts.node->ready || !upgrade.driver_pod.is_current()) return false;
  const Pod& pod = *upgrade.driver_pod.pod();
  return driver_manager_fails(pod) && pod.restarts > most_restarts;
}

/// Whether the node has a template or a pod before it that it has not yet tried.
bool has_something_to_try(const NodeUpgrade& upgrade) {
  using Failure = UpgradeRecord::Failure;
  const UpgradeRecord& record = upgrade.record;
  const DriverPodState& driver = upgrade.driver_pod;
  if (!record.attempt.empty() && record.attempt != driver.wanted_template()) return true;
  if (record.failure == Failure::eviction || record.failure == Failure::pod_deletion) return false;
  // With the pod watch behind, a node can time out on a template that it never got, because its pod was made earlier.
  return driver.is_stale() || driver.lacks_pool_labels() || gated_pod(upgrade.facts);
}

UpgradeState stay_failed(NodeUpgrade& upgrade) {
  if (upgrade.record.failure == UpgradeRecord::Failure::eviction) {
    restore_driver_pod(upgrade.step, upgrade.facts);  // its workloads run on
  } else {
    tend_driver_pod(upgrade.step, upgrade.facts, upgrade.context);
  }
  return UpgradeState::failed;
}

UpgradeState recover_operands(NodeUpgrade& upgrade) {
  if (passes_validation(upgrade)) return UpgradeState::uncordon;
  const bool is_skipped = upgrade.facts.node->labels.is_true(label::upgrade_skip);
  if (!is_skipped && tries_operands_again(upgrade, retry_is_due(upgrade))) return upgrade.restart_with_eviction();
  return upgrade.step.read == PodRead::none && !upgrade.step.pod_write ? stay_failed(upgrade) : UpgradeState::failed;
}

}  // namespace

UpgradeState recover_from_failure(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  const PoolViewPtr& pool = upgrade.facts.assignment.pool;
  UpgradeRecord& record = upgrade.record;
  NodeEdit& edit = upgrade.edit;

  if (record.operands_only) return recover_operands(upgrade);
  const bool eviction_failed = record.failure == UpgradeRecord::Failure::eviction;
  const bool must_evict = record.mode == UpgradeRecord::Mode::requested || driver.waits_for_safe_load();
  const bool owes_eviction = eviction_failed && must_evict && !driver.is_unmanaged();
  if (!owes_eviction && passes_validation(upgrade)) return UpgradeState::uncordon;
  // Its driver has healed, and the rest of the slot is still to come.
  const bool is_skipped = upgrade.facts.node->labels.is_true(label::upgrade_skip);
  if (!owes_eviction && !is_skipped && driver.is_as_wanted() && !what_operands_lack(upgrade).empty()) {
    turn_to_operands(upgrade);
    return upgrade.restart_with_eviction();
  }
  if (driver.is_unmanaged() || is_skipped) return stay_failed(upgrade);
  // It had no driver to lose, so it keeps no other node waiting.
  if (record.first_driver && !eviction_failed && !loaded_driver(upgrade.facts)) {
    upgrade.uncordon();
    return UpgradeState::none;
  }
  if ((pool && driver.target() == nullptr) || !driver.why_no_new_pod().empty()) return UpgradeState::failed;

  const bool retry = !edit.annotation(annotation::retry).empty();
  const bool requested = edit.annotation(annotation::upgrade_requested) == "true";
  const bool has_returned = has_returned_uncleared(upgrade);
  const bool due = retry_is_due(upgrade) || has_returned;
  if (!has_something_to_try(upgrade) && !retry && !requested && !due) return stay_failed(upgrade);
  // This try is a fair one, and so the last of its kind.
  if (has_returned) record.node_at_fault = false;

  // Only a new pod starts with a new count of restarts.
  const bool has_failed_pod = driver.is_current() && driver.pod()->scheduled && !driver.pod()->ready;
  if (has_failed_pod && (retry || driver.pod()->restarts > most_restarts)) record.replacing = driver.pod()->uid;
  record.late_workloads = 0;
  if (requested) record.mode = UpgradeRecord::Mode::requested;
  edit.set_annotation(annotation::upgrade_requested, "");
  edit.set_annotation(annotation::retry, "");
  upgrade.record_attempt();
  return upgrade.restart_with_eviction();
}

}  // namespace gpufleet::rules
