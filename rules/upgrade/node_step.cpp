#include "rules/upgrade/node_step.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "rules/model/names.hpp"
#include "rules/model/upgrade_record.hpp"
#include "rules/takeover/node_requeued.hpp"
#include "rules/upgrade/need.hpp"
#include "rules/upgrade/node_labels.hpp"
#include "rules/upgrade/state_machine.hpp"

namespace gpufleet::rules {
namespace {

bool upgrades_automatically(const Assignment& assignment) {
  return assignment.driver && assignment.driver->policy.auto_upgrade;
}

bool is_known_need(Need need) {
  return need != Need::none && need != Need::unknown;
}

/// Why a node that needs an upgrade may not even ask for a slot.
std::string why_ineligible(const NodeFacts& facts, Need need) {
  const Assignment& assignment = facts.assignment;
  if (facts.node->labels.is_true(label::upgrade_skip))
    return fmt::format("skipped by the label {}", label::upgrade_skip);
  if (!assignment.driver->why_no_upgrades.empty()) return assignment.driver->why_no_upgrades;
  if (assignment.pool && !assignment.pool->problem.empty()) return assignment.pool->problem;
  // A rollback lifts halts and stages, so a pool that is still on the abandoned template must take no node.
  if (assignment.driver->rolled_back && assignment.pool && !assignment.pool->rolled_back) {
    return fmt::format("driver {} is rolled back, and DaemonSet {} has no earlier template to return to",
                       assignment.driver->id, assignment.pool->name);
  }
  if (assignment.moves_frozen && need != Need::outdated && need != Need::requested) {
    return "waiting for a conflict between NVIDIADrivers to end: no node moves during one";
  }
  if (!facts.node->ready) return "waiting for the node to become Ready";
  return "";
}

bool runs_a_driver(const std::vector<WorkloadPtr>& workloads, bool pending_counts) {
  return std::any_of(workloads.begin(), workloads.end(), [&](const WorkloadPtr& pod) {
    return is_driver(pod->labels.get(label::component), pod->labels.get("app")) && !pod->deleting &&
           (pending_counts || pod->phase != Phase::pending);
  });
}

/// Whether giving it the labels of its assignment would change one that some DaemonSet may select.
bool labels_name_another_pool(const Labels& labels, const Assignment& assignment) {
  const auto differs = [&](const char* key, std::string_view wanted) {
    return !labels.get(key).empty() && labels.get(key) != wanted;
  };
  if (differs(label::pool, assignment.pool ? assignment.pool->label : "")) return true;
  return !assignment.owner_frozen &&
         (differs(label::owner, assignment.owner) || differs(label::upstream_owner, assignment.owner));
}

/// Sets the owner and pool labels as far as that needs no slot.
void assign_labels(NodeStep& step, const NodeFacts& facts, const NodeContext& context) {
  const Assignment& assignment = facts.assignment;
  const PodPtr pod = driver_pod(facts);
  // With no upgrades, a move must win the race against the pod that replaces one deleted by hand.
  const bool pending_counts = upgrades_automatically(assignment) || (pod && pod->daemon_set_uid.empty());
  const bool occupied = pod && pod->scheduled && !pod->deleting && (pending_counts || pod->phase != Phase::pending);
  const Platform served = Platform::from_text(facts.node->annotations.get(annotation::platform));
  const bool rebooted_into_another_platform = served.excludes(Platform::of_node(facts.node->labels)) &&
                                              assignment.pool && !assignment.leave_unchanged &&
                                              (!assignment.running || assignment.running->selects_on_pool);
  if (occupied && !rebooted_into_another_platform) return keep_pool_labels(step.edit, assignment, *pod);
  if (assignment.leave_unchanged) return;
  if (!rebooted_into_another_platform && labels_name_another_pool(facts.node->labels, assignment)) {
    // The pod watch may be behind, and a pod that it has not shown yet would be ended by the move.
    step.read = PodRead::fresh;
    if (context.workloads == nullptr || context.workloads_read != PodRead::fresh) return;
    step.follow = runs_a_driver(*context.workloads, pending_counts);
    if (step.follow) return;
  }
  set_pool_labels(step.edit, assignment);
}

void wait_until_need_is_known(NodeStep& step, const NodeFacts& facts, const NodeContext& context) {
  if (step.edit.state() != UpgradeState::required) return;
  step.undecided = true;
  if (context.undecided_for < undecided_patience) {
    step.wake_at = context.now + undecided_patience - context.undecided_for;
    return;
  }
  const std::string reason = abridge(why_undecided(facts));
  if (step.edit.annotation(annotation::reason) == reason) return;
  step.edit.set_reason(reason);
  step.event = Event{true, "DriverUpgradeDeferred", reason};
}

void mark_up_to_date(NodeStep& step, const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  const PodPtr pod = driver_pod(facts);
  const bool queued = step.edit.state() == UpgradeState::required;
  const bool served = assignment.pool && !assignment.leave_unchanged && !turned_off(facts);
  if (served && pod && (pod->ready || queued)) {
    step.edit.set_state(UpgradeState::done);
  } else if (queued || (!assignment.pool && !assignment.leave_unchanged)) {
    step.edit.set_state(UpgradeState::none);
  }
  step.edit.set_reason(assignment.pool_problem);
}

void queue_or_start(NodeStep& step, const NodeFacts& facts, const NodeContext& context) {
  const Need need = upgrade_need(facts);
  if (!upgrades_automatically(facts.assignment)) {
    // With no driver to say otherwise, a node that is left unchanged keeps its upgrade-done.
    const bool stays_done =
        !facts.assignment.driver && facts.assignment.leave_unchanged && step.edit.state() == UpgradeState::done;
    if (!stays_done) step.edit.set_state(UpgradeState::none);
    if (need == Need::unknown) return;
    step.edit.set_reason(is_known_need(need) && facts.assignment.driver
                             ? fmt::format("{}, but autoUpgrade is off: delete the pod to go ahead", describe(need))
                             : facts.assignment.pool_problem);
    return;
  }
  if (need == Need::none) return mark_up_to_date(step, facts);
  if (need == Need::unknown) return wait_until_need_is_known(step, facts, context);

  std::string reason = why_ineligible(facts, need);
  if (reason.empty() && context.granted) return begin_upgrade(step, facts, context);
  if (reason.empty()) reason = context.queue_reason;
  if (reason.empty()) return;  // a slot may be on its way, which saves this write
  step.edit.set_state(UpgradeState::required);
  step.edit.set_reason(reason);
}

}  // namespace

NodeStep next_step(const NodeFacts& facts, const NodeContext& context) {
  NodeStep step{NodeEdit(facts.node)};
  if (was_requeued_by_hand(*facts.node)) {
    step.edit.set_state(UpgradeState::failed);
    step.edit.set_annotation(annotation::retry, "true");
  } else if (in_flight(step.edit.state())) {
    continue_upgrade(step, facts, context);
  } else {
    assign_labels(step, facts, context);
    step.edit.set_annotation(annotation::upgrade, "");
    step.edit.set_annotation(annotation::retry, "");
    queue_or_start(step, facts, context);
  }
  label_operands(step.edit, facts);
  // Without this annotation the driver manager evicts and uncordons by itself, so it stays until the upgrade ends.
  const bool managed = in_flight(step.edit.state()) || upgrades_automatically(facts.assignment);
  step.edit.set_annotation(annotation::upgrade_enabled, managed ? "true" : "");
  return step;
}

bool holds_slot(const Node& node) {
  return in_flight(node.upgrade_state()) || was_requeued_by_hand(node);
}

NodeReport report_of(const NodeFacts& facts) {
  const Node& node = *facts.node;
  const Assignment& assignment = facts.assignment;
  const PodPtr pod = driver_pod(facts);
  const Need need = upgrade_need(facts);
  NodeReport report{.node = facts.node, .epoch = facts.epoch};
  report.state = node.upgrade_state();
  report.skipped = node.labels.is_true(label::upgrade_skip);
  report.holds_slot = holds_slot(node);
  const bool needs_none = !assignment.pool && assignment.pool_problem.empty() && !pod && !report.holds_slot;
  report.expected = !report.skipped && !turned_off(facts) && !assignment.leave_unchanged && !needs_none;
  const bool automatic = upgrades_automatically(assignment);
  report.settled =
      need == Need::none && pod && pod->ready && (automatic ? report.state == UpgradeState::done : !report.holds_slot);
  if (!report.holds_slot) {
    report.wants_slot = automatic && is_known_need(need) && why_ineligible(facts, need).empty();
    report.in_place = report.wants_slot && can_restart_in_place(facts);
    return report;
  }
  const UpgradeRecord& record = upgrade_record_of(node);
  report.spec_hash = record.spec_hash;
  report.in_place = record.mode == UpgradeRecord::Mode::in_place;
  report.awaits_in_place_pod = awaits_in_place_pod(record, facts.pods) && !report.given_up();
  return report;
}

}  // namespace gpufleet::rules
