#include "base/backoff.hpp"
#include "rules/model/names.hpp"
#include "rules/upgrade/states/states.hpp"

namespace gpufleet::rules {
namespace {

constexpr Backoff failed_eviction_backoff{std::chrono::seconds(30), std::chrono::minutes(10)};

bool eviction_retry_is_due(NodeUpgrade& upgrade) {
  return upgrade.timed_out(upgrade.record.since, failed_eviction_backoff.after(upgrade.record.failed_evictions));
}

}  // namespace

UpgradeState recover_from_failure(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  const PoolViewPtr& pool = upgrade.facts.assignment.pool;
  UpgradeRecord& record = upgrade.record;
  NodeEdit& edit = upgrade.edit;

  const bool eviction_failed = record.failure == UpgradeRecord::Failure::eviction;
  const bool must_evict = record.mode == UpgradeRecord::Mode::requested || driver.waits_for_safe_load();
  const bool owes_eviction = eviction_failed && must_evict && !driver.is_unmanaged();
  if (!owes_eviction && passes_validation(upgrade)) return UpgradeState::uncordon;
  if (driver.is_unmanaged() || upgrade.facts.node->labels.is_true(label::upgrade_skip)) return UpgradeState::failed;

  if (pool && driver.target() == nullptr) {
    // A DaemonSet takes a new digest only when no workload is left on the old modules of a restart in place.
    const bool blocks_daemon_set = pool->digest_pending && awaits_in_place_pod(record, upgrade.facts.pods);
    if (!blocks_daemon_set) return UpgradeState::failed;
    return !eviction_failed || eviction_retry_is_due(upgrade) ? upgrade.restart_with_eviction() : UpgradeState::failed;
  }

  // Upstream records no attempt. It fails a node only on a current pod, so a stale one means a new template.
  const bool new_template =
      record.attempt.empty() ? driver.is_stale() && !eviction_failed : record.attempt != driver.wanted_template();
  // With the pod watch behind, a node can time out on a template that it never got, because its pod was made earlier.
  const bool pod_failed =
      record.failure == UpgradeRecord::Failure::restart || record.failure == UpgradeRecord::Failure::validation;
  const bool never_tried = pod_failed && driver.is_stale();
  const bool retry = !edit.annotation(annotation::retry).empty();
  const bool requested = edit.annotation(annotation::upgrade_requested) == "true";
  const bool due = eviction_failed && eviction_retry_is_due(upgrade);
  if (!new_template && !never_tried && !retry && !requested && !due) return UpgradeState::failed;

  // Only a new pod starts with a new count of restarts.
  if (retry && driver.is_current() && !driver.pod()->ready) record.replacing = driver.pod()->uid;
  if (requested) record.mode = UpgradeRecord::Mode::requested;
  edit.set_annotation(annotation::upgrade_requested, "");
  edit.set_annotation(annotation::retry, "");
  upgrade.record_attempt();
  return upgrade.restart_with_eviction();
}

}  // namespace gpufleet::rules
