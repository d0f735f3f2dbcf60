#include <fmt/format.h>

#include "rules/model/names.hpp"
#include "rules/upgrade/eviction.hpp"
#include "rules/upgrade/node_labels.hpp"
#include "rules/upgrade/states/states.hpp"

namespace gpufleet::rules {
namespace {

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

/// Sends the write, and says so if the server refuses it.
UpgradeState write_driver_pod(NodeUpgrade& upgrade, PodWrite write) {
  upgrade.step.pod_write = std::move(write);
  if (const std::string& refusal = upgrade.context.pod_refusal; !refusal.empty()) {
    upgrade.edit.set_reason(refusal);
    return await_restart(upgrade, refusal, UpgradeRecord::Failure::pod_deletion);
  }
  // The time ran out because a leader ended before this write, which is no fault of the new driver.
  if (upgrade.timed_out(upgrade.record.since, upgrade.driver.limits.restart_timeout)) upgrade.reset_clock();
  if (!upgrade.edit.annotation(annotation::reason).empty()) upgrade.edit.set_reason(awaiting_new_pod);
  return await_restart(upgrade, upgrade.driver_pod.waiting_for());
}

/// Whether its restart in place may yet succeed, so that a further change need not cost the workloads.
bool is_starting_in_place(const NodeUpgrade& upgrade) {
  const PodPtr& pod = upgrade.driver_pod.pod();
  const Target* target = upgrade.driver_pod.target();
  if (!restarts_in_place(upgrade) || !upgrade.driver_pod.has_live_pod() || target == nullptr) return false;
  const bool starts_well = pod->scheduled && !pod->ready && pod->restarts == 0 && pod->trouble.empty();
  return starts_well && pod->digest == upgrade.record.digest && target->facts.digest == upgrade.record.digest;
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
  if (const std::string obstacle = driver.why_no_new_pod(); !obstacle.empty()) return upgrade.turn_back(obstacle);
  const bool keeps_modules = upgrade.may_restart_in_place();
  if (!keeps_modules && is_starting_in_place(upgrade)) return await_restart(upgrade, driver.waiting_for());
  if (restarts_in_place(upgrade)) {
    if (!keeps_modules || driver.target()->facts.digest != record.digest) return upgrade.restart_with_eviction();
  } else {
    // The state does not prove that the GPUs are free: upstream restarts in place from it, and an administrator may
    // have uncordoned the node meanwhile.
    const auto* workloads = upgrade.read_workloads(PodRead::after_cordon);
    if (workloads == nullptr) return upgrade.await_workloads(UpgradeState::pod_restart);
    if (!gpu_pods(*workloads).empty()) {
      if (!keeps_modules) return UpgradeState::pod_deletion;
      upgrade.restart_in_place();
    }
  }

  if (driver.has_live_pod() && !has_pool_labels(edit, assignment)) record.replacing = driver.pod()->uid;
  set_pool_labels(edit, assignment);
  if (!assignment.pool) edit.set_annotation(annotation::loaded, "");
  if (upgrade.record_attempt()) record.since = stored_time(upgrade.context.now);
  edit.set_reason(awaiting_new_pod);
  if (driver.is_stale()) return write_driver_pod(upgrade, PodWrite::remove(driver.pod()));
  return await_restart(upgrade, driver.waiting_for());
}

/// A pod may tolerate the cordon, or have been placed just before it. Unset if none has landed since the evictions.
std::optional<UpgradeState> evict_late_workloads(NodeUpgrade& upgrade, const std::vector<WorkloadPtr>& workloads) {
  const auto late = gpu_pods(workloads);
  if (late.empty()) return std::nullopt;
  if (++upgrade.record.late_workloads > most_late_workloads) return fail_for_late_workloads(upgrade, late);
  return UpgradeState::pod_deletion;
}

/// The one place where a node in flight lets another driver start.
UpgradeState release_driver_pod(NodeUpgrade& upgrade, const PodPtr& gated) {
  if (upgrade.driver_pod.target() == nullptr) return await_restart(upgrade, upgrade.driver_pod.waiting_for());
  if (!restarts_in_place(upgrade)) {
    if (!upgrade.edit.unschedulable()) return UpgradeState::wait_for_jobs;
    const auto* workloads = upgrade.read_workloads(PodRead::before_start);
    if (workloads == nullptr) return upgrade.await_workloads(UpgradeState::pod_restart);
    if (const auto next = evict_late_workloads(upgrade, *workloads)) return *next;
  }
  return write_driver_pod(upgrade, PodWrite::start(gated, *upgrade.driver_pod.target()));
}

/// The driver manager fails for as long as the old modules are in use, so its pod's restarts are worth another look.
std::optional<UpgradeState> look_for_cause_of_restarts(NodeUpgrade& upgrade) {
  const Pod& pod = *upgrade.driver_pod.pod();
  const bool may_be_in_use = pod.restarts > 0 && (loaded_driver(upgrade.facts) || driver_manager_fails(pod));
  if (restarts_in_place(upgrade) || !may_be_in_use) return std::nullopt;
  upgrade.cordon();
  const auto* workloads = upgrade.read_workloads(PodRead::before_start);
  if (workloads == nullptr) return upgrade.await_workloads(UpgradeState::pod_restart);
  upgrade.step.follow = true;
  // Those restarts are no fault of the driver, and a new pod need not wait out the kubelet's back-off.
  if (!gpu_pods(*workloads).empty()) upgrade.record.replacing = pod.uid;
  return evict_late_workloads(upgrade, *workloads);
}

/// Once the old pod is on its way out, an earlier reason such as a refused deletion no longer holds. In an ordinary
/// restart the reason is awaiting_new_pod already, or empty, so this costs no write.
void update_restart_reason(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  if (driver.is_current() && !driver.pod()->trouble.empty()) return upgrade.edit.set_reason(driver.waiting_for());
  if (const std::string obstacle = driver.why_no_new_pod(); !obstacle.empty()) return upgrade.edit.set_reason(obstacle);
  // A pod in a crash loop shows no trouble while it runs. Following that would cost two writes for each crash.
  if (driver.is_current() && driver.pod()->restarts > 0) return;
  if (!upgrade.edit.annotation(annotation::reason).empty()) upgrade.edit.set_reason(awaiting_new_pod);
}

bool loads_modules(const NodeUpgrade& upgrade, const Pod& pod) {
  const auto loaded = loaded_driver(upgrade.facts);
  return pod.digest != upgrade.record.digest || (loaded && loaded->digest != pod.digest) ||
         upgrade.driver_pod.waits_for_safe_load();
}

}  // namespace

UpgradeState restart_driver(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  if (upgrade.record.operands_only) return restart_operands(upgrade);
  if (!driver.is_unmanaged() && (driver.is_stale() || driver.lacks_pool_labels())) return replace_driver_pod(upgrade);
  if (driver.is_current()) {
    const Pod& pod = *driver.pod();
    // It cannot load them while workloads use the old ones.
    if (restarts_in_place(upgrade) && !pod.ready && loads_modules(upgrade, pod)) return upgrade.restart_with_eviction();
    upgrade.accept_pod();
    if (const PodPtr gated = gated_pod(upgrade.facts)) return release_driver_pod(upgrade, gated);
    if (const auto next = look_for_cause_of_restarts(upgrade)) return *next;
  }
  if (driver.is_as_wanted()) return turn_to_operands(upgrade) ? restart_operands(upgrade) : UpgradeState::validation;
  if (driver.is_current() && driver.pod()->restarts > most_restarts) {
    return upgrade.fail(UpgradeRecord::Failure::restart, fmt::format("driver pod {} has restarted {} times",
                                                                     driver.pod()->name, driver.pod()->restarts));
  }
  update_restart_reason(upgrade);
  return await_restart(upgrade, driver.waiting_for());
}

}  // namespace gpufleet::rules
