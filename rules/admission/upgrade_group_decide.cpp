#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "rules/admission/deadline_watch.hpp"
#include "rules/admission/policy_status.hpp"
#include "rules/admission/upgrade_group.hpp"

namespace gpufleet::rules::admission {
namespace {

/// Whether only news of the driver can give a decision something to do for it.
bool has_nothing_to_do(const DriverState& driver) {
  const UpgradeBudget& budget = driver.budget;
  if (!budget.complete() || budget.remaining() > 0 || budget.counts().waiting > 0) return false;
  return std::all_of(driver.policies.begin(), driver.policies.end(), [&](const PolicyState* under) {
    const DriverRollout& state = under->rollouts.at(driver.view().id);
    return state.is_at_rest();
  });
}

/// A status lists all its policy's drivers, so a write for each new driver would cost the square of their number.
bool has_urgent_proof(const DriverRollout& state, const rollout::StageInputs& inputs) {
  // An earlier release's CRD drops the proof, so that is asked for once and not waited for.
  if (state.progress.proof == state.stored.proof || state.progress.proof == state.asked.proof) return false;
  // A first spec is not on trial, and while every node runs it, the next edit takes it for proven anyway.
  const RevisionStatus& revision = inputs.driver.revision;
  return revision.sequence > 1 || revision.can_roll_back || inputs.counts.settled < inputs.counts.expected;
}

void refresh(PolicyState& state, WallTime now) {
  state.complete = true;
  const auto& limit = state.policy.max_unavailable;
  state.unavailable_allowed = limit ? std::optional(limit->of(state.usage.nodes)) : std::nullopt;
  state.window.refresh(state.policy.windows, now);
}

}  // namespace

Decisions::PolicyEvent UpgradeGroup::pause_event(const PolicyState& state, bool paused) {
  Decisions::PolicyEvent made{
      state.policy.source,
      {false, paused ? "Paused" : "Resumed",
       fmt::format("RolloutPolicy {} was {}", state.policy.name(), paused ? "paused" : "resumed")}};
  for (const auto& [id, rollout] : state.rollouts) made.drivers.push_back(id);
  return made;
}

void UpgradeGroup::announce_edits(PolicyState& state, Decisions& decisions) const {
  const rollout::Policy& policy = state.policy;
  const std::int64_t generation = policy.source->generation;
  const bool edited = std::exchange(state.announced_generation, generation) != generation;
  if (edited && policy.problem) {
    decisions.events.push_back({policy.source, {true, "InvalidPolicy", abridge(policy.problem->message())}});
  }
  if (std::exchange(state.announced_paused, policy.paused) != policy.paused) {
    decisions.events.push_back(pause_event(state, policy.paused));
  }
  state.has_milestone |= edited;
}

void UpgradeGroup::advance_rollout(PolicyState& under, DriverState& driver, WallTime now, Decisions& decisions) {
  const std::string& id = driver.view().id;
  DriverRollout& state = under.rollouts.at(id);
  const auto announce = [&](Event event) { decisions.events.push_back({under.policy.source, std::move(event), {id}}); };
  const rollout::StageInputs inputs = driver.stage_inputs(under, now);
  for (bool at_rest = false; !at_rest;) {
    if (auto scope = state.canaries.scope_for(state.progress, inputs); scope != state.canaries.scope()) {
      change_all_nodes(driver, [&] { state.canaries.set_scope(std::move(scope)); });
      continue;
    }
    for (const auto& [uid, fault] : state.canaries.faults()) {
      if (fault.of_driver && !state.canaries.scope().returning)
        driver.tally.add_failure(*fault.node, fault.health.cause);
    }
    const rollout::RolloutProgress before = state.progress;
    for (Event& event : rollout::advance(state.progress, inputs)) announce(std::move(event));
    at_rest = state.progress == before;
  }

  const auto forced_before = state.progress.forced_for;
  DeadlineNews news = follow_deadline(under, driver, drivers_, now);
  for (Event& event : news.events) announce(std::move(event));
  decisions.wake_by(news.wake);
  if (state.progress.forced_for != forced_before) change_all_nodes(driver, [] {});  // no pod is protected any more
  if (state.progress.roll_back && !std::exchange(state.roll_back_asked, true)) {
    decisions.roll_backs.push_back(driver.budget.driver());
    if (!state.stored.roll_back)
      announce({true, "RollingBack", fmt::format("driver {}: returning to the proven revision", id)});
  }
  if (!state.milestones_are_stored() || has_urgent_proof(state, inputs))
    under.has_milestone |= std::exchange(state.asked, state.progress) != state.progress;
  decisions.wake_by(rollout::next_step_at(state.progress, inputs));
}

void UpgradeGroup::follow_job_rules(DriverState& driver) {
  if (JobRules rules = job_rules(driver.policies, driver.view()); rules != driver.job_rules)
    change_all_nodes(driver, [&] { driver.job_rules = std::move(rules); });
  if (driver.job_rules.policy.empty()) return;
  driver.interruptions.follow(driver.budget, driver.progress().since);
  if (driver.budget.remaining() == 0 && driver.progress().stage == 0) driver.interruptions.clear();
}

Decisions UpgradeGroup::decide(WallTime now) {
  Decisions decisions;
  decisions.events = std::exchange(ended_pauses_, {});
  for (auto& made : decisions.events)
    std::erase_if(made.drivers, [this](const std::string& id) { return !drivers_.contains(id); });
  refresh(no_policy_, now);
  for (auto& [name, state] : policies_) {
    refresh(state, now);
    decisions.wake_by(state.window.changes);
    state.health.pods_listed = pods_.fresh();
    announce_edits(state, decisions);
  }
  const std::vector<const DriverState*> active = active_drivers();
  for (const std::string& id : active_) {
    DriverState& driver = drivers_.at(id);
    for (PolicyState* state : driver.policies) {
      state->complete = state->complete && driver.budget.complete();
      if (state != &no_policy_ && driver.budget.complete()) advance_rollout(*state, driver, now, decisions);
    }
    if (driver.policies.front() != &no_policy_ && driver.budget.complete()) follow_job_rules(driver);
  }
  for (auto& [name, state] : policies_) {
    if (state.complete && std::exchange(state.has_milestone, false)) decisions.to_store.insert(name);
  }

  const std::vector<DriverState*> with_job_rules = drivers_with_job_rules();
  const auto has_all_reports = [](const DriverState* driver) { return driver->budget.complete(); };
  const Moment moment{
      now, watches_fresh_, pods_.fresh(),
      watches_fresh_ && pods_.fresh() && std::all_of(with_job_rules.begin(), with_job_rules.end(), has_all_reports)};
  prepare_jobs(with_job_rules, moment, decisions);
  admission_ = admit(active, all_gates(), moment);
  give_verdicts(decisions);
  for (const Admitted& admitted : admission_.nodes) {
    DriverState& driver = drivers_.at(admitted.driver);
    change_node(driver, admitted.node->uid, [&] {
      driver.budget.grant(admitted.node->uid, admitted.interrupts == UpgradeRecord::Interrupts::together);
    });
    check(driver.budget.counts().slots_used <= driver.budget.slots_allowed(),
          "an admission stays within its driver's budget");
  }
  decisions.admitted = admission_.nodes;
  instruct_queued_nodes(with_job_rules, moment, decisions);
  for (const std::string& id : active_) {
    DriverState& driver = drivers_.at(id);
    if (auto changed = driver.candidates.take_changed(); !changed.empty())
      decisions.held_changed[id] = std::move(changed);
    for (PolicyState* state : driver.policies) {
      if (!state->policy.deadline || !driver.budget.complete()) continue;
      if (auto event = judge_deadline(*state, driver, now, moment.jobs_known))
        decisions.events.push_back({state->policy.source, std::move(*event), {id}});
    }
  }
  std::erase_if(active_, [this](const std::string& id) { return has_nothing_to_do(drivers_.at(id)); });
  return decisions;
}

std::optional<rollout::PolicyStatus> UpgradeGroup::status(const std::string& policy, WallTime now) const {
  const PolicyState& state = policies_.at(policy);
  if (!state.complete) return std::nullopt;
  return policy_status(state, drivers_, admission_, now);
}

}  // namespace gpufleet::rules::admission
