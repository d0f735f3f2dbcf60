#include <fmt/format.h>

#include "rules/model/names.hpp"
#include "rules/upgrade/eviction.hpp"
#include "rules/upgrade/node_labels.hpp"
#include "rules/upgrade/states/states.hpp"

namespace gpufleet::rules {
namespace {

constexpr int most_restarts = 10;
constexpr const char* awaiting_new_pod = "waiting for the new driver pod to become ready";

bool restarts_in_place(const NodeUpgrade& upgrade) {
  return upgrade.record.mode == UpgradeRecord::Mode::in_place;
}

UpgradeState await_restart(NodeUpgrade& upgrade, const std::string& awaited,
                           UpgradeRecord::Failure failure = UpgradeRecord::Failure::restart) {
  const Duration timeout = upgrade.driver.limits.restart_timeout;
  if (!upgrade.timed_out(upgrade.record.since, timeout)) return UpgradeState::pod_restart;
  return upgrade.fail(failure, fmt::format("after {}, {}", format_duration(timeout), awaited));
}

/// The one place where a running driver is taken off a node.
UpgradeState replace_driver_pod(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  const Assignment& assignment = upgrade.facts.assignment;
  UpgradeRecord& record = upgrade.record;
  NodeEdit& edit = upgrade.edit;
  if (driver.is_driverless()) {
    set_pool_labels(edit, assignment);
    return UpgradeState::validation;
  }
  if (!edit.unschedulable() && !restarts_in_place(upgrade)) return UpgradeState::wait_for_jobs;
  upgrade.cordon();
  const bool keeps_modules = driver.is_stale() && can_restart_in_place(upgrade.facts);
  if (restarts_in_place(upgrade)) {
    if (!keeps_modules || driver.pod()->digest != record.digest) return upgrade.restart_with_eviction();
  } else {
    // The state does not prove that the GPUs are free: upstream restarts in place from it, and an administrator may
    // have uncordoned the node meanwhile.
    const auto* workloads = upgrade.read_workloads(PodRead::after_cordon);
    if (workloads == nullptr) return UpgradeState::pod_restart;
    if (!gpu_pods_to_evict(*workloads, {}).pods.empty()) {
      if (!keeps_modules) return UpgradeState::pod_deletion;
      upgrade.restart_in_place();
    }
  }

  upgrade.step.in_place = restarts_in_place(upgrade);
  if (driver.has_live_pod() && !has_pool_labels(edit, assignment)) record.replacing = driver.pod()->uid;
  set_pool_labels(edit, assignment);
  const WallTime now = stored_time(upgrade.context.now);
  if (upgrade.record_attempt()) record.since = now;
  if (driver.is_stale()) {
    upgrade.step.delete_pod = driver.pod();
    if (const std::string& refusal = upgrade.context.deletion_error; !refusal.empty()) {
      edit.set_reason(refusal);
      return await_restart(upgrade, refusal, UpgradeRecord::Failure::pod_deletion);
    }
    // The time ran out because a leader ended before it deleted the pod, which is no fault of the new driver.
    if (upgrade.timed_out(record.since, upgrade.driver.limits.restart_timeout)) record.since = now;
  }
  edit.set_reason(awaiting_new_pod);
  return await_restart(upgrade, driver.waiting_for());
}

/// Once the old pod is on its way out, an earlier reason such as a refused deletion no longer holds. In an ordinary
/// restart the reason is awaiting_new_pod already, or empty, so this costs no write.
void update_restart_reason(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  if (driver.is_current() && !driver.pod()->trouble.empty()) return upgrade.edit.set_reason(driver.waiting_for());
  // A pod in a crash loop shows no trouble while it runs. Following that would cost two writes for each crash.
  if (driver.is_current() && driver.pod()->restarts > 0) return;
  if (!upgrade.edit.annotation(annotation::reason).empty()) upgrade.edit.set_reason(awaiting_new_pod);
}

}  // namespace

UpgradeState restart_driver(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  if (!driver.is_unmanaged() && (driver.is_stale() || driver.lacks_pool_labels())) return replace_driver_pod(upgrade);
  if (driver.is_current()) {
    const Pod& pod = *driver.pod();
    const bool loads_modules = pod.digest != upgrade.record.digest || driver.waits_for_safe_load();
    // It cannot load them while workloads use the old ones.
    if (restarts_in_place(upgrade) && !pod.ready && loads_modules) return upgrade.restart_with_eviction();
    upgrade.accept_pod();
  }
  if (driver.is_as_wanted()) return UpgradeState::validation;
  if (driver.is_current() && driver.pod()->restarts > most_restarts) {
    return upgrade.fail(UpgradeRecord::Failure::restart, fmt::format("driver pod {} has restarted {} times",
                                                                     driver.pod()->name, driver.pod()->restarts));
  }
  update_restart_reason(upgrade);
  return await_restart(upgrade, driver.waiting_for());
}

}  // namespace gpufleet::rules
