#include "reports/explanation.hpp"

#include <fmt/format.h>

#include "reports/plan.hpp"
#include "reports/progress.hpp"
#include "rules/model/names.hpp"
#include "rules/model/upgrade_record.hpp"
#include "rules/upgrade/need.hpp"
#include "rules/upgrade/node_step.hpp"

namespace gpufleet::reports {
namespace {

constexpr const char* no_gpu_found = "Node Feature Discovery has labelled no NVIDIA GPU on it";

std::string why_claimed(const ClusterSnapshot& snapshot, const std::string& name) {
  const Driver driver = read_nvidia_driver(snapshot.object(nvidia_drivers, name), {});
  std::vector<std::string> pairs;
  for (const auto& [key, value] : driver.node_selector) pairs.push_back(fmt::format("{}={}", key, value));
  const std::string selector = fmt::format("{}", fmt::join(pairs, ","));
  if (driver.is_default) {
    return fmt::format("no other NVIDIADriver selects it, and {} is the default{}", name,
                       selector.empty() ? "" : " within " + selector);
  }
  if (selector.empty()) return fmt::format("NVIDIADriver {} has no nodeSelector, so it takes every GPU node", name);
  return fmt::format("the nodeSelector of NVIDIADriver {} matches it: {}", name, selector);
}

std::string why_owned(const ClusterSnapshot& snapshot, const NodeFacts& facts) {
  const FleetSummary& summary = snapshot.fleet().summary();
  if (facts.assignment.operands == Operands::no_gpu) return no_gpu_found;
  if (summary.mode == Mode::disabled) return "the ClusterPolicy has driver.enabled: false, so nodes stay as they are";
  if (summary.mode == Mode::cluster_policy) return "the ClusterPolicy serves every GPU node: useNvidiaDriverCRD is off";
  if (summary.conflict.freeze == OwnershipConflict::Freeze::all_owners)
    return "no owner can change: " + summary.conflict.message;
  const auto claimants = snapshot.fleet().claimants(facts.node->name);
  if (claimants.size() > 1) {
    return fmt::format("it stays as it is, because several NVIDIADrivers select it: {}", fmt::join(claimants, ", "));
  }
  const std::string claimant = claimants.empty() ? "" : claimants.front();
  std::string why =
      claimant.empty() ? "no NVIDIADriver selects it, and no default takes it" : why_claimed(snapshot, claimant);
  if (claimant == wanted_owner(facts)) return why;
  const bool frozen = summary.conflict.freeze != OwnershipConflict::Freeze::none;
  return why +
         (frozen ? "; but no owner changes during a conflict: " + summary.conflict.message : "; it stays as it is");
}

Json running_driver(const NodeFacts& facts) {
  const PodPtr pod = driver_pod(facts);
  if (!pod) return nullptr;
  return {
      {"pod", pod->name},    {"daemonSet", pod->daemon_set}, {"image", pod->image},    {"digest", pod->digest.text()},
      {"ready", pod->ready}, {"restarts", pod->restarts},    {"trouble", pod->trouble}};
}

Json wanted_driver(const NodeFacts& facts) {
  const PoolViewPtr& pool = facts.assignment.pool;
  if (!pool || facts.assignment.leave_unchanged || turned_off(facts)) return nullptr;
  const TemplateFacts wanted = pool->target ? pool->target->facts : TemplateFacts{};
  return {{"daemonSet", pool->name}, {"image", wanted.image}, {"digest", wanted.digest.text()}};
}

std::string why_left_alone(const NodeFacts& facts) {
  const Labels& labels = facts.node->labels;
  if (turned_off(facts)) {
    const std::string key =
        labels.get(label::deploy_operands) == "false" ? label::deploy_operands : facts.assignment.pool->deploy_label;
    return fmt::format("its driver is turned off by the label {}={}", key, labels.get(key));
  }
  return labels.is_true(label::upgrade_skip) ? fmt::format("it is skipped by the label {}", label::upgrade_skip) : "";
}

std::string advice_for(const NodeFacts& facts, const NodeReport& report) {
  if (report.state != UpgradeState::failed) {
    const PoolViewPtr& pool = facts.assignment.pool;
    if (!pool || !pool->rolled_back || !facts.assignment.driver) return "";
    return fmt::format("version {} was rolled back; the earlier driver stays until the spec changes",
                       facts.assignment.driver->version);
  }
  if (report.skipped) return fmt::format("it stays cordoned; remove the label {} to let it retry", label::upgrade_skip);
  if (will_retry(facts)) return "it is about to try again";
  const bool blocked = upgrade_record_of(*facts.node).failure == UpgradeRecord::Failure::eviction;
  return fmt::format("it keeps its slot, and tries again {}when the driver's spec changes or on `gpufleet retry {}`",
                     blocked ? "after a pause, " : "", facts.node->name);
}

void add_queue(Json& node, const ClusterSnapshot& snapshot, const NodeFacts& facts) {
  const auto budgets = snapshot.budgets();
  const UpgradeBudget& budget = budgets.at(facts.assignment.driver->id);
  const auto place = budget.queue().find({facts.node->name, facts.node->uid});
  node["queue"] = {{"length", budget.queue().size()}};
  // A RolloutPolicy may choose another order.
  if (!budget.driver()->limits.governed) node["queue"]["position"] = std::distance(budget.queue().begin(), place) + 1;
  if (!text_at(node, {"waitingFor"}).empty()) return;
  const Json blocks = slot_blocks(snapshot, budget);
  node["waitingFor"] = blocks.empty() ? "waiting for the controller to give it a slot" : blocks[0]["message"];
}

}  // namespace

Json explain_node(const ClusterSnapshot& snapshot, const std::string& name, WallTime now) {
  const auto found = snapshot.nodes().find(name);
  if (found == snapshot.nodes().end()) return {{"name", name}, {"gpu", false}, {"ownerReason", no_gpu_found}};
  const NodeFacts& facts = found->second;
  const NodeReport report = report_of(facts);
  const auto* record = report.holds_slot ? facts.node->annotations.upgrade_record() : nullptr;
  const bool cordoned_by_us = report.holds_slot && !facts.node->annotations.is_true(annotation::cordoned_before);
  Json node{{"name", name},
            {"gpu", facts.assignment.operands != Operands::no_gpu},
            {"owner", present_owner(facts)},
            {"wantedOwner", wanted_owner(facts)},
            {"ownerReason", why_owned(snapshot, facts)},
            {"running", running_driver(facts)},
            {"wanted", wanted_driver(facts)},
            {"upToDate", report.settled},
            {"action", action_of(facts)},
            {"cause", cause_of(facts)},
            {"state", name_of(report.state)},
            {"since", record ? Json(format_time(record->since)) : Json()},
            {"ready", facts.node->ready},
            {"cordoned", facts.node->unschedulable},
            {"cordonedForUpgrade", facts.node->unschedulable && cordoned_by_us},
            {"excluded", why_left_alone(facts)},
            {"waitingFor", waiting_for(facts, now)},
            {"queue", nullptr},
            {"advice", advice_for(facts, report)}};
  if (report.wants_slot) add_queue(node, snapshot, facts);
  return node;
}

}  // namespace gpufleet::reports
