#include "rules/plan/survey.hpp"

#include <fmt/format.h>

#include "rules/flight.hpp"
#include "rules/names.hpp"
#include "rules/need.hpp"
#include "rules/node_labels.hpp"
#include "rules/node_step.hpp"
#include "rules/render/spec.hpp"
#include "rules/rollout/status.hpp"

namespace gpufleet::rules::plan {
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

Survey::Survey(std::string operator_namespace, std::string manager_image, std::set<std::string> missing_secrets)
    : namespace_(std::move(operator_namespace)),
      manager_image_(std::move(manager_image)),
      missing_secrets_(std::move(missing_secrets)),
      fleet_(namespace_, manager_image_) {}

void Survey::apply(const Update& update) {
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
    if (missing_secrets_.contains(name) || object(Kind::secret, name)) continue;
    apply({std::make_shared<const Object>(Object{.kind = Kind::secret,
                                                 .name = name,
                                                 .uid = name,
                                                 .version = Version(),
                                                 .body = {{"metadata", {{"name", name}}}}})});
  }
  if (changed->kind == Kind::rollout_policy) follow_rollbacks(*changed);
}

void Survey::follow_rollbacks(const Object& policy) {
  for (const auto& driver : rollout::read_policy_status(at(policy.body, {"status"})).drivers) {
    if (driver.record.roll_back) fleet_.roll_back(driver.name, driver.record.revision);
  }
}

void Survey::resolve() {
  FleetChanges changes = fleet_.resolve();
  for (const NodePtr& node : changes.nodes_gone) nodes_.erase(node->name);
  for (const std::string& uid : changes.drivers_gone) drivers_.erase(uid);
  for (const std::string& name : changes.pools_gone) pools_.erase(name);
  for (const auto& change : changes.nodes) nodes_[change.facts.node->name] = change.facts;
  for (const DriverPlan& driver : changes.drivers) drivers_[driver.source->uid] = driver;
  for (const PoolPlanPtr& pool : changes.pools) pools_[pool->name] = pool;
}

ObjectPtr Survey::object(Kind kind, const std::string& name) const {
  const auto found = objects_.find({kind, name});
  return found == objects_.end() ? nullptr : found->second;
}

std::vector<DriverPlan> Survey::drivers() const {
  std::vector<DriverPlan> sorted;
  sorted.reserve(drivers_.size());
  for (const auto& entry : drivers_) sorted.push_back(entry.second);
  std::sort(sorted.begin(), sorted.end(), [](const DriverPlan& a, const DriverPlan& b) {
    return std::tie(a.source->kind, a.source->name) < std::tie(b.source->kind, b.source->name);
  });
  return sorted;
}

std::map<std::string, Ledger> Survey::ledgers() const {
  std::map<std::string, Ledger> ledgers;
  for (const DriverViewPtr& driver : fleet_.drivers()) ledgers[driver->id].set_driver(driver);
  for (const auto& [name, facts] : nodes_) {
    NodeReport report = report_of(facts);
    if (facts.assignment.driver) ledgers[facts.assignment.driver->id].record(report);
    report.member = false;
    if (facts.assignment.lender) ledgers[facts.assignment.lender->id].record(report);
  }
  return ledgers;
}

std::set<std::string> secrets_named_by(const ObjectPtr& object) {
  if (object->kind != Kind::nvidia_driver && object->kind != Kind::cluster_policy) return {};
  const Driver driver =
      object->kind == Kind::nvidia_driver ? read_nvidia_driver(object, {}) : read_cluster_policy_driver(object);
  std::set<std::string> names;
  for (const auto& spec : {driver.spec.value_or(nullptr), driver.vgpu_manager.value_or(nullptr)}) {
    if (spec) names.insert({spec->secret_env.name, spec->licensing_secret.name});
  }
  names.erase("");
  return names;
}

std::string_view kind_name(Kind kind) {
  switch (kind) {
    case Kind::nvidia_driver:
      return "NVIDIADriver";
    case Kind::cluster_policy:
      return "ClusterPolicy";
    case Kind::rollout_policy:
      return "RolloutPolicy";
    case Kind::config_map:
      return "ConfigMap";
    case Kind::secret:
      return "Secret";
    default:
      return "object";
  }
}

std::string present_owner(const NodeFacts& facts) {
  if (const PoolViewPtr& pool = facts.assignment.running) {
    return pool->owner.empty() ? cluster_policy_driver : pool->owner;
  }
  return std::string(labelled_owner(facts.node->labels));
}

std::string wanted_owner(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  if (assignment.stay || assignment.owner_frozen) return present_owner(facts);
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
  const std::string attempt = Flight::of(*facts.node).value_or(Flight{}).attempt;
  return attempt.empty() ? pod_need(facts) != Need::none : attempt != pool->target->facts.identity;
}

}  // namespace gpufleet::rules::plan
