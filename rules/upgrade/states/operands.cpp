// The part of a slot that follows the driver's: the pods of rolled operands one by one, and then the MIG layout.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "rules/model/names.hpp"
#include "rules/upgrade/eviction.hpp"
#include "rules/upgrade/states/states.hpp"

namespace gpufleet::rules {
namespace {

bool must_go(const NodeUpgrade& upgrade, const NodeOperand& operand) {
  const bool is_marked = operand.pod && operand.pod->uid == upgrade.record.replacing_operand;
  // Without the template, nothing says whether a new pod could start.
  return operand.can_be_replaced() || (is_marked && operand.set->target && operand.obstacle.empty());
}

/// One that keeps its old pod, since no new one could start, holds the node no longer.
bool is_awaited(const NodeUpgrade& upgrade, const NodeOperand& operand) {
  return upgrade.record.operands.contains(operand.set->operand) && !operand.is_ready() &&
         operand.need != Need::outdated;
}

/// The first whose pod must go or is awaited, or null.
const NodeOperand* next_operand(const NodeUpgrade& upgrade) {
  const auto& operands = upgrade.operand_needs.operands;
  const auto found = std::find_if(operands.begin(), operands.end(), [&](const NodeOperand& operand) {
    return must_go(upgrade, operand) || is_awaited(upgrade, operand);
  });
  return found != operands.end() ? &*found : nullptr;
}

std::string waiting_for_operand(const NodeOperand& operand) {
  const std::string& name = operand.set->operand;
  if ((!operand.pod || !operand.pod->scheduled) && !operand.obstacle.empty()) return operand.obstacle;
  // The usual wait has one text, so that it costs one write.
  if (!operand.pod || operand.pod->trouble.empty())
    return fmt::format("waiting for the new {} pod to become ready", name);
  return fmt::format("waiting for {} pod {} to become ready ({})", name, operand.pod->name, operand.pod->trouble);
}

UpgradeState await_operand(NodeUpgrade& upgrade, std::string awaited, UpgradeRecord::Failure failure) {
  // No operand starts before the driver, whose pod may have been lost in this slot.
  if (const PodPtr& pod = upgrade.driver_pod.pod(); pod && driver_manager_fails(*pod))
    awaited += fmt::format(", while the driver manager of pod {} keeps failing", pod->name);
  const Duration timeout = upgrade.driver.limits.restart_timeout;
  if (upgrade.timed_out(upgrade.record.since, timeout))
    return upgrade.fail(failure, fmt::format("after {}, {}", format_duration(timeout), awaited));
  upgrade.edit.set_reason(awaited);
  return UpgradeState::pod_restart;
}

/// Unset if the node is cordoned and a last look shows no GPU workload. Otherwise the state that sees to that.
std::optional<UpgradeState> until_cleared(NodeUpgrade& upgrade) {
  if (upgrade.record.mode == UpgradeRecord::Mode::in_place || !upgrade.edit.unschedulable())
    return upgrade.restart_with_eviction();
  const auto* workloads = upgrade.read_workloads(PodRead::before_start);
  if (workloads == nullptr) return upgrade.await_workloads(UpgradeState::pod_restart);
  const auto late = gpu_pods(*workloads);
  if (late.empty()) return std::nullopt;
  if (++upgrade.record.late_workloads > most_late_workloads) return fail_for_late_workloads(upgrade, late);
  return UpgradeState::wait_for_jobs;
}

/// The one place where a running operand pod is taken off a node.
UpgradeState replace_operand_pod(NodeUpgrade& upgrade, const NodeOperand& operand) {
  if (const auto state = until_cleared(upgrade)) return *state;
  if (std::exchange(upgrade.record.replacing_operand, operand.pod->uid) != operand.pod->uid) upgrade.reset_clock();
  distrust_validator(upgrade);
  upgrade.step.pod_write = PodWrite::remove(operand.pod);
  const std::string& refusal = upgrade.context.pod_refusal;
  if (!refusal.empty()) return await_operand(upgrade, refusal, UpgradeRecord::Failure::pod_deletion);
  // The time ran out because a leader ended before this write, which is no fault of the new pod.
  if (upgrade.timed_out(upgrade.record.since, upgrade.driver.limits.restart_timeout)) upgrade.reset_clock();
  return await_operand(upgrade, waiting_for_operand({.set = operand.set}), UpgradeRecord::Failure::operand);
}

/// The one place where a layout is given to the MIG manager.
UpgradeState give_layout(NodeUpgrade& upgrade) {
  if (const auto state = until_cleared(upgrade)) return *state;
  hand_over_layout(upgrade.edit, upgrade.record, upgrade.operand_needs.layout);
  distrust_validator(upgrade);
  upgrade.reset_clock();
  return await_operand(upgrade, layout_progress(upgrade).reason, UpgradeRecord::Failure::layout);
}

bool has_next_action(const NodeUpgrade& upgrade) {
  const NodeOperand* next = next_operand(upgrade);
  return next != nullptr ? must_go(upgrade, *next) : !upgrade.operand_needs.layout.empty();
}

}  // namespace

void note_operands(NodeUpgrade& upgrade) {
  UpgradeRecord& record = upgrade.record;
  const bool is_news = std::exchange(record.operands_hash, upgrade.driver.operands_hash) != record.operands_hash;
  for (const NodeOperand& operand : upgrade.operand_needs.operands) {
    // A pod that the driver manager has paused comes back with the new template, and nobody has to delete it.
    const bool gets_new_pod = is_news && !operand.is_ready() && operand.obstacle.empty() && !operand.postponed;
    if (operand.can_be_replaced() || gets_new_pod) record.operands.insert(operand.set->operand);
  }
}

bool has_operand_work(const NodeUpgrade& upgrade) {
  const OperandNeeds& needs = upgrade.operand_needs;
  return !needs.layout.empty() || std::any_of(needs.operands.begin(), needs.operands.end(),
                                              [&](const NodeOperand& operand) { return must_go(upgrade, operand); });
}

bool turn_to_operands(NodeUpgrade& upgrade) {
  UpgradeRecord& record = upgrade.record;
  if (!record.concerns_operands() && !has_operand_work(upgrade)) return false;
  record.operands_only = true;
  record.first_driver = false;
  record.replacing.clear();
  return true;
}

bool turn_to_driver(NodeUpgrade& upgrade) {
  const NodeFacts& facts = upgrade.facts;
  const DriverPodState& driver = upgrade.driver_pod;
  NodeEdit& edit = upgrade.edit;
  if (!upgrade.record.operands_only || !upgrades_automatically(facts.assignment) || driver.is_unmanaged()) return false;
  const bool requested = edit.annotation(annotation::upgrade_requested) == "true" || driver.waits_for_safe_load();
  const Need need = upgrade_need(facts);
  const bool lacks_pod = driver.target() != nullptr && (gated_pod(facts) || driver.lacks_pool_labels());
  const bool is_due = need == Need::requested ? requested : is_known_need(need) || lacks_pod;
  if (!is_due || !why_ineligible(facts, need).empty()) return false;
  // The driver manager would end the MIG manager in the middle of its work.
  if (edit.state() != UpgradeState::failed && layout_progress(upgrade).kind == LayoutProgress::Kind::waiting)
    return false;
  upgrade.record.operands_only = false;
  upgrade.record.mode = requested ? UpgradeRecord::Mode::requested : UpgradeRecord::Mode::full;
  edit.set_annotation(annotation::upgrade_requested, "");
  return true;
}

UpgradeState restart_operands(NodeUpgrade& upgrade) {
  // A validator that the watch shows only after the deletion may still have passed under the old pod.
  if (!upgrade.record.replacing_operand.empty() && upgrade.record.layout.empty()) distrust_validator(upgrade);
  if (const NodeOperand* operand = next_operand(upgrade)) {
    if (must_go(upgrade, *operand)) return replace_operand_pod(upgrade, *operand);
    const PodPtr& pod = operand->pod;
    if (pod && operand->need == Need::none && pod->restarts > most_restarts) {
      return upgrade.fail(
          UpgradeRecord::Failure::operand,
          fmt::format("{} pod {} has restarted {} times", operand->set->operand, pod->name, pod->restarts));
    }
    return await_operand(upgrade, waiting_for_operand(*operand), UpgradeRecord::Failure::operand);
  }
  if (!upgrade.operand_needs.layout.empty()) return give_layout(upgrade);
  const LayoutProgress layout = layout_progress(upgrade);
  switch (layout.kind) {
    case LayoutProgress::Kind::waiting:
      return await_operand(upgrade, layout.reason, UpgradeRecord::Failure::layout);
    case LayoutProgress::Kind::reported:
      return UpgradeState::pod_restart;
    case LayoutProgress::Kind::failed:
      return upgrade.fail(UpgradeRecord::Failure::layout, layout.reason);
    case LayoutProgress::Kind::done:
      break;
  }
  return UpgradeState::validation;
}

std::string what_operands_lack(NodeUpgrade& upgrade) {
  if (const NodeOperand* operand = next_operand(upgrade)) return waiting_for_operand(*operand);
  if (!upgrade.operand_needs.layout.empty()) return describe(upgrade.operand_needs);
  return layout_progress(upgrade).reason;
}

bool tries_operands_again(NodeUpgrade& upgrade, bool eviction_is_due) {
  UpgradeRecord& record = upgrade.record;
  const bool retry = !upgrade.edit.annotation(annotation::retry).empty();
  const bool was_refused =
      record.failure == UpgradeRecord::Failure::eviction || record.failure == UpgradeRecord::Failure::pod_deletion;
  const bool has_news =
      record.operands_hash != upgrade.driver.operands_hash || (!was_refused && has_next_action(upgrade));
  if (!retry && !has_news && !eviction_is_due) return false;
  record.late_workloads = 0;
  if (!retry) return true;
  if (const NodeOperand* operand = next_operand(upgrade)) {
    if (operand->pod) record.replacing_operand = operand->pod->uid;
  } else if (record.failure == UpgradeRecord::Failure::layout) {
    take_back_layout(upgrade.edit);
  } else {
    distrust_validator(upgrade);
  }
  return true;
}

}  // namespace gpufleet::rules
