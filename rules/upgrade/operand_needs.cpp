#include "rules/upgrade/operand_needs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

bool is_selected_by(const Labels& node, const RolledSet& set) {
  return std::all_of(set.node_selector.begin(), set.node_selector.end(),
                     [&](const auto& wanted) { return unpaused(node.get(wanted.first)) == wanted.second; });
}

PodPtr live_pod_of(const NodeFacts& facts, const RolledSet& set) {
  const auto found = std::find_if(facts.pods.begin(), facts.pods.end(), [&](const PodPtr& pod) {
    return pod->daemon_set_uid == set.uid && !pod->deleting && pod->phase != Phase::finished;
  });
  return found != facts.pods.end() ? *found : nullptr;
}

/// Whether it has the driver that it should, and has failed on something that a new operand pod may cure.
bool has_failed_past_its_driver(const NodeFacts& facts, const UpgradeRecord& record) {
  using Failure = UpgradeRecord::Failure;
  if (record.failure == Failure::operand || record.failure == Failure::layout) return true;
  const PoolViewPtr& pool = facts.assignment.pool;
  const bool tried_wanted_driver = pool && pool->target && record.attempt == pool->target->facts.hash;
  return record.failure == Failure::validation && (record.operands_only || tried_wanted_driver);
}

/// A rollback or a revert has no stages, so it must carry no operand along but those that the node has already begun.
/// This gives the record that names them, or nothing if no operand has to wait.
std::optional<UpgradeRecord> record_if_postponing(const NodeFacts& facts) {
  const DriverViewPtr& driver = facts.assignment.driver;
  if (!driver || !(driver->revision.rolled_back || driver->revision.reverting)) return std::nullopt;
  UpgradeRecord record = upgrade_record_of(*facts.node);
  // A node that a broken operand has failed would keep the way back from ever ending.
  if (has_failed_past_its_driver(facts, record)) return std::nullopt;
  return record;
}

NodeOperand operand_on_node(const NodeFacts& facts, const RolledSet& set) {
  NodeOperand operand{.set = &set, .pod = live_pod_of(facts, set)};
  if (!set.target) {
    operand.need = Need::unknown;
  } else if (operand.pod) {
    operand.need = revision_need(*operand.pod, *set.target);
  }
  operand.obstacle = why_pod_cannot_start(*facts.node, set.target, set.operand);
  return operand;
}

}  // namespace

OperandNeeds::OperandNeeds(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  if (!assignment.rolled) return;
  const Labels& labels = facts.node->labels;
  const std::optional<UpgradeRecord> begun = record_if_postponing(facts);
  for (const RolledSet& set : assignment.rolled->sets) {
    if (!is_selected_by(labels, set)) continue;
    NodeOperand& operand = operands.emplace_back(operand_on_node(facts, set));
    operand.postponed = begun && !begun->operands.contains(set.operand);
    if (operand.postponed && operand.need == Need::outdated) {
      const DriverView& driver = *assignment.driver;
      not_queued = fmt::format("its {} pod is outdated, and stays while driver {} is {}", set.operand, driver.id,
                               driver.revision.rolled_back ? "rolled back" : "being reverted");
    }
  }
  const std::string_view asked = labels.get(label::mig_request);
  if (asked.empty() || asked == labels.get(label::mig_config)) return;
  if (has_mig_manager(facts)) {
    layout = asked;
    return;
  }
  const bool is_on = assignment.stack && assignment.stack->has_mig_manager;
  not_queued = fmt::format("the MIG layout {} has to wait, as no MIG manager runs on the node: {}", asked,
                           is_on ? fmt::format("its label {} is not true", label::deploy_mig_manager)
                                 : "no ClusterPolicy has migManager.enabled");
}

bool OperandNeeds::need_slot() const {
  return !layout.empty() || std::any_of(operands.begin(), operands.end(), std::mem_fn(&NodeOperand::needs_slot));
}

bool OperandNeeds::are_unknown() const {
  return std::any_of(operands.begin(), operands.end(), [](const NodeOperand& it) { return it.need == Need::unknown; });
}

bool OperandNeeds::are_met() const {
  return layout.empty() && std::all_of(operands.begin(), operands.end(), [](const NodeOperand& it) {
           return it.is_ready() || (!it.pod && !it.obstacle.empty());
         });
}

std::string OperandNeeds::obstacle() const {
  std::string found;
  for (const NodeOperand& operand : operands) {
    if (!operand.needs_slot()) continue;
    if (operand.obstacle.empty()) return "";
    found = operand.obstacle;
  }
  return layout.empty() ? found : "";
}

bool has_mig_manager(const NodeFacts& facts) {
  const OperandsViewPtr& stack = facts.assignment.stack;
  return stack && stack->has_mig_manager && unpaused(facts.node->labels.get(label::deploy_mig_manager)) == "true";
}

bool has_working_driver(const NodeFacts& facts) {
  if (turned_off(facts)) return true;
  const PodPtr pod = driver_pod(facts);
  return pod ? pod->ready && !pod->deleting : !facts.assignment.pool;
}

std::string why_ineligible(const NodeFacts& facts, const OperandNeeds& needs) {
  if (std::string held = why_skipped_or_held(facts); !held.empty()) return held;
  if (!facts.node->ready) return "waiting for the node to become Ready";
  if (std::string leaving = why_pod_cannot_start(*facts.node, std::nullopt, {}); !leaving.empty()) return leaving;
  // No operand could be validated, and the failure would be laid on the operand.
  if (!has_working_driver(facts))
    return fmt::format("{}, and that has to wait for a ready driver pod", describe(needs));
  return needs.obstacle();
}

std::string describe(const OperandNeeds& needs) {
  for (const NodeOperand& operand : needs.operands) {
    if (operand.needs_slot()) return fmt::format("its {} pod is of an older revision", operand.set->operand);
  }
  return needs.layout.empty() ? "" : fmt::format("it asks for the MIG layout {}", needs.layout);
}

}  // namespace gpufleet::rules
