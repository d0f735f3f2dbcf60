#include "reports/cluster_snapshot.hpp"

#include <fmt/format.h>

#include "rules/driver/render/spec.hpp"
#include "rules/model/names.hpp"
#include "rules/model/upgrade_record.hpp"
#include "rules/rollout/status.hpp"
#include "rules/upgrade/need.hpp"
#include "rules/upgrade/node_labels.hpp"
#include "rules/upgrade/node_step.hpp"

namespace gpufleet::reports {
namespace {

std::string pod_trouble(const NodeFacts& facts) {
  const PodPtr pod = driver_pod(facts);
  if (!pod && !facts.node->ready) return "waiting for the node to become Ready";
  if (!pod && !facts.assignment.pool) return "";
  if (!pod) return fmt::format("waiting for DaemonSet {} to create a driver pod", facts.assignment.pool->name);
  if (pod->deleting) return fmt::format("waiting for driver pod {} to end", pod->name);
  if (!pod->scheduled) return fmt::format("waiting for driver pod {} to be scheduled", pod->name);
  if (pod->ready) return "";
  return fmt::format("waiting for driver pod {} to become ready{}", pod->name,
                     pod->trouble.empty() ? "" : " (" + pod->trouble + ")");
}

}  // namespace

ClusterSnapshot::ClusterSnapshot(std::string operator_namespace, std::string manager_image,
                                 std::set<std::string> missing_secrets)
    : namespace_(std::move(operator_namespace)),
      manager_image_(std::move(manager_image)),
      missing_secrets_(std::move(missing_secrets)),
      fleet_(namespace_, manager_image_) {}

void ClusterSnapshot::apply(const Update& update) {
  fleet_.apply(update);
  const auto* held = std::get_if<ObjectPtr>(&update.object);
  if (held == nullptr) return;
  const ObjectPtr& changed = *held;
  if (update.gone) {
    objects_.erase({changed->kind, changed->name});
    return;
  }
  objects_[{changed->kind, changed->name}] = changed;
  for (const std::string& name : secrets_named_by(changed)) {
    if (missing_secrets_.contains(name) || object(kube::secrets, name)) continue;
    apply({std::make_shared<const Object>(
        Object{.kind = kube::secrets, .name = name, .uid = name, .body = {{"metadata", {{"name", name}}}}})});
  }
  if (changed->kind == rules::rollout_policies) follow_rollbacks(*changed);
}

void ClusterSnapshot::follow_rollbacks(const Object& policy) {
  for (const auto& driver : rollout::read_policy_status(at(policy.body, {"status"})).drivers) {
    if (driver.progress.roll_back) fleet_.roll_back(driver.name, driver.progress.spec_hash);
  }
}

void ClusterSnapshot::resolve() {
  FleetChanges changes = fleet_.resolve();
  for (const NodePtr& node : changes.nodes_gone) nodes_.erase(node->name);
  for (const std::string& uid : changes.drivers_gone) drivers_.erase(uid);
  for (const std::string& name : changes.pools_gone) pools_.erase(name);
  for (const auto& change : changes.nodes) nodes_[change.facts.node->name] = change.facts;
  for (const DriverFindings& driver : changes.drivers) drivers_[driver.source->uid] = driver;
  for (const DaemonSetChangePtr& pool : changes.pools) pools_[pool->name] = pool;
}

ObjectPtr ClusterSnapshot::object(const kube::Resource& kind, const std::string& name) const {
  const auto found = objects_.find({kind, name});
  return found == objects_.end() ? nullptr : found->second;
}

std::vector<DriverFindings> ClusterSnapshot::drivers() const {
  std::vector<DriverFindings> sorted;
  sorted.reserve(drivers_.size());
  for (const auto& entry : drivers_) sorted.push_back(entry.second);
  std::sort(sorted.begin(), sorted.end(), [](const DriverFindings& a, const DriverFindings& b) {
    return std::pair(a.source->kind != nvidia_drivers, a.source->name) <
           std::pair(b.source->kind != nvidia_drivers, b.source->name);
  });
  return sorted;
}

std::map<std::string, UpgradeBudget> ClusterSnapshot::budgets() const {
  std::map<std::string, UpgradeBudget> budgets;
  for (const DriverViewPtr& driver : fleet_.drivers()) budgets[driver->id].set_driver(driver);
  for (const auto& [name, facts] : nodes_) {
    NodeReport report = report_of(facts);
    if (facts.assignment.driver) budgets[facts.assignment.driver->id].record(report);
    report.member = false;
    if (facts.assignment.slot_owner) budgets[facts.assignment.slot_owner->id].record(report);
  }
  return budgets;
}

std::set<std::string> secrets_named_by(const ObjectPtr& object) {
  if (object->kind != nvidia_drivers && object->kind != cluster_policies) return {};
  const Driver driver =
      object->kind == nvidia_drivers ? read_nvidia_driver(object, {}) : read_cluster_policy_driver(object);
  std::set<std::string> names;
  for (const auto& spec : {driver.spec.value_or(nullptr), driver.vgpu_manager.value_or(nullptr)}) {
    if (spec) names.insert({spec->secret_env.name, spec->licensing_secret.name});
  }
  names.erase("");
  return names;
}

std::string present_owner(const NodeFacts& facts) {
  if (const PoolViewPtr& pool = facts.assignment.running) {
    return pool->owner.empty() ? cluster_policy_driver : pool->owner;
  }
  return std::string(labelled_owner(facts.node->labels));
}

std::string wanted_owner(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  if (assignment.leave_unchanged || assignment.owner_frozen) return present_owner(facts);
  return assignment.pool && assignment.owner.empty() ? cluster_policy_driver : assignment.owner;
}

std::string waiting_for(const NodeFacts& facts, WallTime now) {
  const NodeReport report = report_of(facts);
  std::string stored(facts.node->annotations.get(annotation::reason));
  if (report.holds_slot) {
    // The controller spends no write on each step of a restart.
    const std::string live = report.state == UpgradeState::pod_restart ? pod_trouble(facts) : "";
    if (!live.empty() || !stored.empty()) return live.empty() ? stored : live;
    if (report.state > UpgradeState::drain) return pod_trouble(facts);
    return report.state == UpgradeState::wait_for_jobs ? "waiting for its jobs to finish" : "evicting its workloads";
  }
  if (report.wants_slot) return stored;
  const NodeStep step = next_step(facts, {.now = now, .undecided_for = undecided_patience});
  if (const auto reason = step.edit.annotation(annotation::reason); !reason.empty() && !report.settled) {
    return std::string(reason);
  }
  if (report.settled || !report.expected) return "";
  if (facts.assignment.pool && !facts.assignment.pool->problem.empty()) return facts.assignment.pool->problem;
  return pod_trouble(facts);
}

bool will_retry(const NodeFacts& facts) {
  const Labels& annotations = facts.node->annotations;
  if (facts.node->labels.is_true(label::upgrade_skip)) return false;
  if (!annotations.get(annotation::retry).empty() || annotations.is_true(annotation::upgrade_requested)) return true;
  const PoolViewPtr& pool = facts.assignment.pool;
  if (!pool) return false;
  if (!pool->target) return true;
  const TemplateHash attempt = upgrade_record_of(*facts.node).attempt;
  return attempt.empty() ? pod_need(facts) != Need::none : attempt != pool->target->facts.hash;
}

}  // namespace gpufleet::reports
