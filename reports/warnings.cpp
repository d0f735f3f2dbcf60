#include "reports/warnings.hpp"

#include <fmt/format.h>

#include "reports/text_report.hpp"
#include "rules/model/names.hpp"
#include "rules/rollout/policy.hpp"

namespace gpufleet::reports {

using namespace rules;

namespace {

/// False if the policy covers no node at all.
template <class Test>
bool matches_no_covered_node(const ClusterSnapshot& snapshot, const rollout::Policy& policy, Test test) {
  bool covers_some = false;
  for (const auto& [name, facts] : snapshot.nodes()) {
    const DriverViewPtr& driver = facts.assignment.budget();
    if (!driver || !policy.covers(driver->id)) continue;
    if (test(facts.node->labels)) return false;
    covers_some = true;
  }
  return covers_some;
}

void warn_of_selectors(std::vector<std::string>& warnings, const ClusterSnapshot& snapshot,
                       const rollout::Policy& policy) {
  const auto& topology = policy.topology;
  if (topology &&
      matches_no_covered_node(snapshot, policy, [&](const Labels& labels) { return labels.has(topology->key); })) {
    warnings.push_back(
        fmt::format("RolloutPolicy {}: none of its nodes has the label {} of topology.key, so they are all one domain",
                    policy.name(), topology->key));
  }
  for (std::size_t index = 0; index < policy.stages.size(); ++index) {
    const auto& selector = policy.stages[index].selector;
    if (!selector ||
        !matches_no_covered_node(snapshot, policy, [&](const Labels& labels) { return selector->matches(labels); }))
      continue;
    warnings.push_back(fmt::format("RolloutPolicy {}: none of its nodes matches {}, so every rollout stops at stage {}",
                                   policy.name(), selector->text(), index + 1));
  }
}

/// A stage's `nodes` include those of the stages before it, which is easily overlooked.
void warn_of_empty_stages(std::vector<std::string>& warnings, const rollout::Policy& policy) {
  for (std::size_t index = 1; index < policy.stages.size(); ++index) {
    const auto& earlier = policy.stages[index - 1].nodes;
    const auto& own = policy.stages[index].nodes;
    if (!earlier || !own || own->percent != earlier->percent || own->value == 0 || own->value >= earlier->value)
      continue;
    warnings.push_back(
        fmt::format("RolloutPolicy {}: stage {} upgrades no node, since its nodes include those of stage {}",
                    policy.name(), index + 1, index));
  }
}

/// A policy is often applied before its nodes have joined, and is then judged as for a large fleet.
std::int64_t nodes_of_largest_driver(const ClusterSnapshot& snapshot, const rollout::Policy& policy) {
  constexpr std::int64_t large_fleet = 100'000;
  std::map<std::string_view, std::int64_t> nodes_by_driver;
  std::int64_t most = 0;
  for (const auto& [name, facts] : snapshot.nodes()) {
    const DriverViewPtr& driver = facts.assignment.budget();
    if (driver && policy.covers(driver->id)) most = std::max(most, ++nodes_by_driver[driver->id]);
  }
  return most > 0 ? most : large_fleet;
}

/// A deadline overrides neither a notice nor a soak.
void warn_of_short_deadline(std::vector<std::string>& warnings, const ClusterSnapshot& snapshot,
                            const rollout::Policy& policy) {
  if (!policy.deadline) return;
  const std::int64_t most_nodes = nodes_of_largest_driver(snapshot, policy);
  Duration soaks{};
  for (const rollout::Stage& stage : policy.stages) {
    if (stage.nodes && stage.nodes->of(most_nodes) >= most_nodes) break;  // no node is left to wait for its soak
    soaks += stage.soak;
  }
  for (const auto& [wait, what] : {std::pair(soaks, "its soaks take"), std::pair(policy.notice, "a notice takes")}) {
    if (wait < *policy.deadline) continue;
    warnings.push_back(fmt::format("RolloutPolicy {}: {} {}, which leaves no time within the deadline of {}",
                                   policy.name(), what, format_duration(wait), format_duration(*policy.deadline)));
  }
}

/// A node that fails keeps its slot and its place in the stage, so no further one starts that could fail too.
void warn_of_failure_limit(std::vector<std::string>& warnings, const rollout::Policy& policy,
                           const std::map<std::string, UpgradeBudget>& budgets) {
  std::int64_t covered_nodes = 0;
  for (const auto& [id, budget] : budgets) covered_nodes += policy.covers(id) ? budget.counts().total : 0;
  for (const auto& [id, budget] : budgets) {
    if (!policy.covers(id) || budget.counts().total == 0 || !budget.driver()->policy.auto_upgrade) continue;
    std::int64_t room = budget.slots_allowed();
    if (policy.max_unavailable) room = std::min(room, policy.max_unavailable->of(covered_nodes));
    const char* limit = "its budget";
    const auto first = std::find_if(policy.stages.begin(), policy.stages.end(),
                                    [](const rollout::Stage& stage) { return !stage.nodes || stage.nodes->value > 0; });
    if (first != policy.stages.end() && first->nodes && first->nodes->of(budget.counts().expected) < room) {
      room = first->nodes->of(budget.counts().expected);
      limit = "its first stage";
    }
    if (room == 0 || policy.max_failed <= room) continue;
    warnings.push_back(fmt::format(
        "RolloutPolicy {}: maxFailedNodes is {}, but {} lets only {} of driver {} fail at once, so a driver "
        "that cannot start stalls the rollout and no action is taken",
        policy.name(), policy.max_failed, limit, counted(room, "node"), id));
  }
}

}  // namespace

std::vector<std::string> warnings_of(const ClusterSnapshot& snapshot) {
  std::vector<std::string> warnings;
  for (const ObjectPtr& policy : snapshot.fleet().rollout_policies()) {
    for (const Json& entry : at(policy->body, {"spec", "drivers"})) {
      const std::string name = text_at(entry, {});
      if (name == cluster_policy_driver || snapshot.object(nvidia_drivers, name)) continue;
      warnings.push_back(
          fmt::format("RolloutPolicy {} names the driver {:?}, but there is no such NVIDIADriver", policy->name, name));
    }
  }
  std::optional<std::map<std::string, UpgradeBudget>> budgets;
  for (const ObjectPtr& object : snapshot.fleet().rollout_policies()) {
    const rollout::Policy policy = rollout::read_policy(object);
    if (policy.problem) continue;
    warn_of_selectors(warnings, snapshot, policy);
    warn_of_empty_stages(warnings, policy);
    warn_of_short_deadline(warnings, snapshot, policy);
    if (policy.max_failed < 2) continue;
    if (!budgets) budgets = snapshot.budgets();
    warn_of_failure_limit(warnings, policy, *budgets);
  }
  for (const DriverViewPtr& driver : snapshot.fleet().drivers()) {
    if (driver->policy.auto_upgrade && driver->policy.max_unavailable.value == 0)
      warnings.push_back(fmt::format("driver {} has a maxUnavailable of 0, so no upgrade of it starts", driver->id));
  }
  return warnings;
}

}  // namespace gpufleet::reports
