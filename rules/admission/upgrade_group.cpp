#include "rules/admission/upgrade_group.hpp"

#include <algorithm>

#include "rules/model/names.hpp"

namespace gpufleet::rules::admission {
namespace {

Queue::Domains domains_of(const DriverState& driver, const Node& node) {
  Queue::Domains domains;
  for (const PolicyState* state : driver.policies) {
    if (const auto& topology = state->policy.topology) domains.emplace_back(node.labels.get(topology->key));
  }
  return domains;
}

}  // namespace

UpgradeGroup::UpgradeGroup() {
  no_policy_.policy.source = std::make_shared<const Object>();
}

void UpgradeGroup::apply(const GroupChange& change) {
  for (const std::string& id : change.removed) remove(id);
  const bool regrouped = change.policies && set_policies(*change.policies);
  for (const GroupChange::Driver& entry : change.drivers) {
    const auto& [view, expected, untold_from] = entry;
    const auto [place, added] = drivers_.try_emplace(view->id);
    DriverState& driver = place->second;
    // Which pods are jobs decides how each node is counted.
    if (!added && !regrouped && driver.view().limits.gpu_selectors != view->limits.gpu_selectors)
      change_all_nodes(driver, [&] { driver.budget.set_driver(entry.view); });
    driver.budget.set_driver(view);
    driver.tally.follow(*view);
    driver.attempts.set_spec(view->spec_hash);
    driver.attempts.set_operands(view->operands_hash);
    for (const NodeEpoch& node : expected) driver.budget.expect(node);
    driver.budget.set_untold(untold_from, /*is_new=*/added);
    if (regrouped) continue;
    if (added) cover(view->id, driver);
    follow_spec(driver);
  }
  if (regrouped) recount();
  for (auto& [id, driver] : drivers_) {
    if (!change.daemon_set_edited) break;
    if (!driver.job_rules.policy.empty()) driver.steering.open_all();
  }
}

void UpgradeGroup::remove(const std::string& id) {
  const auto removed = drivers_.extract(id);
  if (!removed) return;
  DriverState& driver = removed.mapped();
  for (const auto& [uid, entry] : driver.budget.entries()) jobs_.count(driver, entry, -1);
  for (PolicyState* state : driver.policies) {
    for (const auto& [uid, entry] : driver.budget.entries()) state->usage.count(state->policy, entry, -1);
    state->rollouts.erase(id);
  }
  active_.erase(id);
}

void UpgradeGroup::follow_spec(DriverState& driver) {
  active_.insert(driver.view().id);
  for (PolicyState* under : driver.policies) {
    if (under == &no_policy_) continue;
    DriverRollout& state = under->rollouts.at(driver.view().id);
    rollout::follow_spec(state.progress, driver.view());
    rollout::follow_operands(state.progress, under->policy, driver.view());
    state.roll_back_asked = state.roll_back_asked && state.progress.roll_back;
  }
  if (!driver.job_rules.policy.empty()) driver.interruptions.follow(driver.budget, driver.progress().since);
}

/// Returns whether a policy has come or gone, or its spec has changed.
bool UpgradeGroup::set_policies(const std::vector<ObjectPtr>& policies) {
  std::set<std::pair<std::string_view, std::string_view>> present;
  for (const ObjectPtr& object : policies) present.emplace(object->name, object->uid);
  const auto is_gone = [&](const auto& known) {
    return !present.contains({known.first, known.second.policy.source->uid});
  };
  // `gpufleet resume` deletes the policy that `gpufleet pause` has made.
  for (const auto& known : policies_) {
    if (is_gone(known) && known.second.announced_paused) ended_pauses_.push_back(pause_event(known.second, false));
  }
  bool changed = std::erase_if(policies_, is_gone) > 0;
  for (const ObjectPtr& object : policies) {
    const auto [place, added] = policies_.try_emplace(object->name);
    PolicyState& state = place->second;
    const ObjectPtr before = std::exchange(state.policy.source, object);
    if (!added && (before == object || at(before->body, {"spec"}) == at(object->body, {"spec"}))) continue;
    changed = true;
    const auto former_query = std::exchange(state.policy, rollout::read_policy(object)).health_query;
    state.window = {};
    if (former_query != state.policy.health_query) {
      state.health = {};
      state.named_by_query.clear();
      state.named_since_gap.clear();
    }
    if (!added) continue;
    const auto stored = rollout::read_policy_status(at(object->body, {"status"}));
    for (const auto& entry : stored.drivers) state.rollouts[entry.name].progress = entry.progress;
    state.announced_generation = stored.observed_generation;
    state.announced_paused = stored.paused;
    set_stored(object->name, stored);
  }
  return changed;
}

/// Puts each driver under its policies, and counts and queues every node afresh.
void UpgradeGroup::recount() {
  jobs_.clear();
  pods_.follow(workload_filter().value_or(WorkloadFilter{}));
  no_policy_.rollouts.clear();
  no_policy_.usage = {};
  for (auto& named : policies_) {
    PolicyState& state = named.second;
    state.usage = {};
    std::erase_if(state.rollouts, [&](const auto& entry) {
      return !drivers_.contains(entry.first) || !state.policy.covers(entry.first);
    });
  }
  for (auto& [id, driver] : drivers_) {
    cover(id, driver);
    follow_spec(driver);
  }
}

/// The driver's nodes must not be counted in any policy's usage yet.
void UpgradeGroup::cover(const std::string& id, DriverState& driver) {
  driver.policies.clear();
  for (auto& [name, state] : policies_) {
    if (state.policy.covers(id)) driver.policies.push_back(&state);
  }
  if (driver.policies.empty()) driver.policies.push_back(&no_policy_);
  for (PolicyState* state : driver.policies) {
    Canaries& canaries = state->rollouts[id].canaries;
    Canaries::Scope scope = canaries.scope();
    scope.domains.clear();  // the policy may ask for others now
    canaries.set_scope(std::move(scope));
  }
  driver.candidates.clear();
  driver.waiting_by_domain.clear();
  driver.pulls.clear();
  driver.job_rules = job_rules(driver.policies, driver.view());
  for (const auto& [uid, entry] : driver.budget.entries()) count(driver, entry, +1);
}

void UpgradeGroup::count(DriverState& driver, const UpgradeBudget::Entry& entry, int sign) {
  const NodePtr& node = entry.report.node;
  for (PolicyState* state : driver.policies) {
    state->usage.count(state->policy, entry, sign);
    if (state != &no_policy_)
      state->rollouts.at(driver.view().id)
          .canaries.count(state->policy, entry, {pods_, state->named_by_query, state->named_since_gap}, sign);
  }
  if (entry.uses_slot() && sign > 0) driver.candidates.mark_begun(domains_of(driver, *node));
  jobs_.count(driver, entry, sign);
  if (!entry.waits()) return;
  const Queue::Domains domains = domains_of(driver, *node);
  if (!domains.empty()) add_to_count(driver.waiting_by_domain, domains, sign);
  if (sign > 0) return add_candidate(driver, entry.report);
  driver.candidates.remove(domains, node);
  driver.pulls.remove(entry.report);
}

void UpgradeGroup::add_candidate(DriverState& driver, const NodeReport& report) {
  const NodePtr& node = report.node;
  const NodePods& pods = pods_.on(node->name);
  Candidates::Held held{node};
  bool idle_first = false;
  for (const PolicyState* state : driver.policies) {
    idle_first = idle_first || state->policy.idle_first;
    held.let_in = held.let_in && state->rollouts.at(driver.view().id).canaries.lets_in(state->policy, *node);
    for (NodeGate* ask : all_gates().of_nodes) {
      Answer answer = ask(driver, *state, report, pods_);
      if (!answer.open()) held.causes.push_back({state->policy.name(), std::move(answer)});
    }
  }
  if (Answer busy = why_busy(driver, report, pods_); !busy.open())
    held.causes.push_back({driver.job_rules.policy, std::move(busy), /*of_jobs=*/true});
  const auto job =
      std::find_if(pods.begin(), pods.end(), [&](const WorkloadPtr& pod) { return driver.is_job_pod(*pod); });
  const bool is_busy = job != pods.end();
  if (report.pull != NodeReport::Pull::done)
    driver.pulls.add(report, {!held.let_in, is_busy, is_busy ? std::hash<std::string>{}(pods_.job_of(**job)) : 0});
  if (!driver.job_rules.policy.empty()) driver.steering.look_at(node->uid);
  if (!held.causes.empty()) return driver.candidates.hold(std::move(held));
  if (!held.let_in) return driver.candidates.leave_for_later(*node);
  const RevisionStatus& revision = driver.view().revision;
  Load load = idle_first && is_busy ? Load::busy : Load::idle;
  if (report.broken && (revision.rolled_back || revision.reverted)) load = Load::broken;
  driver.candidates.add(domains_of(driver, *node), node, load);
}

void UpgradeGroup::record(const std::string& id, const NodeReport& report, WallTime now) {
  DriverState& driver = drivers_.at(id);
  const Node& node = *report.node;
  if (const auto finished = driver.attempts.record(report, driver.budget.find(node.uid) != nullptr, now)) {
    for (PolicyState* state : driver.policies) {
      if (finished->with_operands || state->policy.operands.empty())
        rollout::note_pace(state->rollouts.at(id).progress, finished->took, now);
    }
  }
  const bool has_failed_on_spec = report.state == UpgradeState::failed && report.spec_hash == driver.view().spec_hash;
  if (has_failed_on_spec && report.member && !upgrade_record_of(node).operands_only)
    driver.tally.add_failure(node, node.annotations.get(annotation::reason));
  change_node(driver, node.uid, [&] {
    const UpgradeBudget::Entry* known = driver.budget.find(node.uid);
    const NodePtr before = known != nullptr ? known->report.node : nullptr;
    if (const LastUpgrade* upgrade = driver.budget.record(report)) driver.tally.add(*upgrade);
    if (!report.wants_slot || report.pull == NodeReport::Pull::done) driver.pulls.forget(node.uid);
    if (driver.job_rules.policy.empty()) return driver.steering.forget(node.uid);
    const UpgradeBudget::Entry& entry = *driver.budget.find(node.uid);
    driver.interruptions.record(entry, before.get());
    driver.steering.on_report(entry, before.get());
  });
}

void UpgradeGroup::forget(const std::string& id, const NodeEpoch& node) {
  DriverState& driver = drivers_.at(id);
  driver.attempts.forget(node.uid);
  for (PolicyState* state : driver.policies) state->rollouts.at(id).canaries.note_departure(node.uid);
  change_node(driver, node.uid, [&] { driver.budget.forget(node); });
  driver.pulls.forget(node.uid);
  driver.steering.forget(node.uid);
}

void UpgradeGroup::set_stored(const std::string& policy, const rollout::PolicyStatus& status) {
  PolicyState& under = policies_.at(policy);
  std::map<std::string_view, const rollout::RolloutProgress*> entries;
  for (const auto& entry : status.drivers) entries.emplace(entry.name, &entry.progress);
  for (auto& [id, state] : under.rollouts) {
    const auto entry = entries.find(id);
    state.stored = entry == entries.end() ? rollout::RolloutProgress{} : *entry->second;
    if (!state.milestones_are_stored() && drivers_.contains(id)) active_.insert(id);
  }
}

std::optional<WorkloadFilter> UpgradeGroup::workload_filter() const {
  std::optional<WorkloadFilter> filter;
  for (const auto& [name, state] : policies_) {
    const rollout::Policy& policy = state.policy;
    if (!policy.needs_workloads() && !policy.validation) continue;
    if (!filter) filter.emplace();
    filter->gpu_pods |= policy.needs_workloads();
    filter->jobs |= policy.follows_jobs();
    if (policy.protect) filter->protect.push_back(*policy.protect);
    if (policy.validation) filter->validation.push_back(*policy.validation);
  }
  for (const auto& [name, state] : policies_) {
    if (!filter) break;
    filter->group_by.insert(filter->group_by.end(), state.policy.group_by.begin(), state.policy.group_by.end());
    if (state.policy.gpu_selector) filter->gpu_selectors.push_back(*state.policy.gpu_selector);
  }
  return filter;
}

/// A driver at rest has no node that waits, and none whose health matters.
void UpgradeGroup::look_again_at(const std::string& node) {
  for (const std::string& id : active_) {
    DriverState& driver = drivers_.at(id);
    for (const std::string& uid : driver.budget.waiting_or_upgraded(node)) change_node(driver, uid, [] {});
  }
}

void UpgradeGroup::set_workload(const WorkloadPtr& pod, bool gone) {
  if (pods_.set(pod, gone)) {
    for (const WorkloadPtr& other : pods_.of_same_job(pod)) jobs_.touch(other->node);
  }
  jobs_.notices().set_pod(pod, gone);
  jobs_.touch(pod->node);
  look_again_at(pod->node);
  if (!needs_its_node_open(*pod)) return;
  for (const std::string& id : active_) {
    DriverState& driver = drivers_.at(id);
    if (driver.job_rules.policy.empty()) continue;
    for (const std::string& uid : driver.budget.waiting_or_upgraded(pod->node)) driver.steering.open(uid);
  }
}

std::optional<Event> UpgradeGroup::notice_answered(const NoticeWrite& write, const std::optional<kube::ApiError>& error,
                                                   WallTime now) {
  if (error) {
    for (const WorkloadPtr& other : pods_.of_same_job(write.pod)) jobs_.touch(other->node);
  }
  return jobs_.notices().answered(write, error, now);
}

void UpgradeGroup::set_workloads_fresh(bool fresh) {
  if (pods_.fresh() == fresh) return;
  pods_.set_fresh(fresh);
  const auto validates = [](const auto& named) { return named.second.policy.validation.has_value(); };
  if (std::any_of(policies_.begin(), policies_.end(), validates)) recount();
}

void UpgradeGroup::drop_workloads() {
  workload_filter().value_or(WorkloadFilter{}).jobs ? jobs_.notices().forget_pods() : jobs_.notices().withdraw_all();
  pods_.clear();
  recount();
}

void UpgradeGroup::set_query_answer(const std::string& policy, const QueryAnswer& answer) {
  PolicyState& state = policies_.at(policy);
  const bool ends_gap = !state.health.has_answer();
  state.health.query_asked = answer.asked;
  state.health.query_error = answer.nodes ? "" : answer.nodes.error().message();
  if (!answer.nodes) return;
  const std::set<std::string> before = std::exchange(state.named_by_query, *answer.nodes);
  std::vector<std::string> changed;
  for (const std::string& node : *answer.nodes) {
    if (ends_gap && !before.contains(node)) state.named_since_gap.insert(node);
  }
  std::erase_if(state.named_since_gap, [&](const std::string& node) { return !answer.nodes->contains(node); });
  std::set_symmetric_difference(before.begin(), before.end(), answer.nodes->begin(), answer.nodes->end(),
                                std::back_inserter(changed));
  for (const std::string& node : changed) look_again_at(node);
}

std::vector<const DriverState*> UpgradeGroup::active_drivers() const {
  std::vector<const DriverState*> active;
  for (const std::string& id : active_) active.push_back(&drivers_.at(id));
  return active;
}

}  // namespace gpufleet::rules::admission
