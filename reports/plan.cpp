#include "reports/plan.hpp"

#include <fmt/format.h>

#include "reports/changes.hpp"
#include "reports/disruption.hpp"
#include "reports/dry_run.hpp"
#include "reports/progress.hpp"
#include "rules/model/names.hpp"
#include "rules/rollout/forecast.hpp"
#include "rules/rollout/policy.hpp"
#include "rules/upgrade/need.hpp"
#include "rules/upgrade/node_step.hpp"

namespace gpufleet::reports {
namespace {

bool replaces_pod(Need need) {
  return need != Need::none && need != Need::unknown;
}

/// Why each driver, pool or policy cannot be acted on, by "Kind/name".
StringMap problems_of(const ClusterSnapshot& snapshot) {
  StringMap problems;
  for (const DriverFindings& driver : snapshot.drivers()) {
    const auto name = fmt::format("{}/{}", driver.source->kind.kind, driver.source->name);
    const OwnershipConflict& conflict = snapshot.fleet().summary().conflict;
    const bool in_conflict = driver.source->kind == nvidia_drivers ? conflict.involved.contains(driver.source->name)
                                                                   : !conflict.message.empty();
    const bool faulty = driver.state == "notReady" && (driver.view || driver.source->kind == nvidia_drivers);
    if (faulty && !in_conflict) problems[name] = driver.message;
  }
  for (const ObjectPtr& object : snapshot.fleet().rollout_policies()) {
    const auto problem = rollout::read_policy(object).problem;
    if (problem) problems["RolloutPolicy/" + object->name] = problem->message();
  }
  return problems;
}

class Planner {
 public:
  Planner(ClusterSnapshot& snapshot, WallTime now)
      : snapshot_(snapshot),
        now_(now),
        objects_before_(snapshot.objects()),
        nodes_before_(snapshot.nodes()),
        problems_before_(problems_of(snapshot)) {
    for (const char* list : {"objects", "problems", "nodes", "disruptionBudgets", "batches", "notes"}) {
      plan_[list] = Json::array();
    }
  }

  Result<Json> make(const std::vector<ObjectPtr>& objects, const NodeWorkloadsReader& read_node_workloads) {
    for (const ObjectPtr& object : objects) snapshot_.apply({object});
    if (const auto rested = dry_run(snapshot_, now_); !rested) return failure(rested.error());
    const Result<NodeWorkloads> tenants = tenants_from(read_node_workloads);
    if (!tenants) return failure(tenants.error());
    for (const WorkloadPtr& pod : tenants->workloads) workloads_[pod->node].push_back(pod);

    for (const ObjectPtr& object : objects) add_object(object);
    add_conflict();
    add_problems();
    add_manager_note();
    for (const std::string& warning : warnings_of(snapshot_)) plan_["notes"].push_back(warning);
    add_batches(tenants->workloads);
    for (const auto& [name, facts] : snapshot_.nodes()) add_node(facts);
    plan_["disruptionBudgets"] = budgets_in_the_way(tenants->disruption_budgets, evicted_);
    add_summary();
    return std::move(plan_);
  }

 private:
  Result<NodeWorkloads> tenants_from(const NodeWorkloadsReader& read) const {
    const auto policies = snapshot_.fleet().rollout_policies();
    const bool ordered = std::any_of(policies.begin(), policies.end(), [](const ObjectPtr& policy) {
      return rollout::read_policy(policy).needs_workloads();
    });
    std::set<std::string> nodes;
    bool draining = false;
    for (const auto& [name, facts] : snapshot_.nodes()) {
      if (!facts.assignment.driver || !replaces_pod(upgrade_need(facts))) continue;
      if (ordered || !can_restart_in_place(facts)) nodes.insert(name);
      draining = draining || facts.assignment.driver->policy.drain_enabled;
    }
    return nodes.empty() ? NodeWorkloads{} : read(nodes, draining);
  }

  void add_object(const ObjectPtr& object) {
    const auto before = objects_before_.find({object->kind, object->name});
    const bool exists = before != objects_before_.end();
    const Json fields = exists ? changed_fields(snapshot_, *before->second, object) : Json::array();
    const char* action = fields.empty() ? "none" : "change";
    plan_["objects"].push_back({{"kind", object->kind.kind},
                                {"name", object->name},
                                {"action", exists ? action : "create"},
                                {"fields", fields}});
    for (const DriverFindings& driver : snapshot_.drivers()) {
      if (driver.source != object) continue;
      if (driver.view && driver.state.empty() && !serves_a_node(driver.view)) {
        plan_["notes"].push_back(
            fmt::format("{}/{} would serve no node, so its pods were not checked", object->kind.kind, object->name));
      }
      if (driver.state != "disabled" && driver.state != "ignored") continue;
      plan_["notes"].push_back(
          fmt::format("{}/{} would be {}: {}", object->kind.kind, object->name, driver.state, driver.message));
    }
  }

  bool serves_a_node(const DriverViewPtr& driver) const {
    return std::any_of(snapshot_.nodes().begin(), snapshot_.nodes().end(), [&](const auto& node) {
      return node.second.assignment.driver == driver && node.second.assignment.pool;
    });
  }

  void add_conflict() {
    const OwnershipConflict& conflict = snapshot_.fleet().summary().conflict;
    plan_["conflict"] = nullptr;
    if (conflict.freeze == OwnershipConflict::Freeze::none) return;
    Json nodes = Json::array();
    for (const auto& [name, facts] : snapshot_.nodes()) {
      const auto claimants = snapshot_.fleet().claimants(name);
      if (claimants.size() > 1) nodes.push_back({{"name", name}, {"drivers", claimants}});
    }
    plan_["conflict"] = {{"message", conflict.message}, {"nodes", nodes}};
  }

  /// A fault that is there already, in an object that the files leave alone, must not fail someone else's change.
  void add_problems() {
    std::set<std::string> given;
    for (const Json& object : plan_["objects"])
      given.insert(text_at(object, {"kind"}) + "/" + text_at(object, {"name"}));
    for (const auto& [name, message] : problems_of(snapshot_)) {
      if (problems_before_.contains(name) && !given.contains(name)) {
        plan_["notes"].push_back(fmt::format("{} has a problem already: {}", name, message));
      } else {
        plan_["problems"].push_back({{"object", name}, {"message", message}});
      }
    }
  }

  /// The one cause of a new digest that no field shows.
  void add_manager_note() {
    const std::string controllers_image = snapshot_.render_context().manager_image;
    for (const auto& [name, pool] : snapshot_.pools()) {
      const auto before = objects_before_.find({kube::daemon_sets, name});
      if (!pool->live || before == objects_before_.end()) continue;
      const std::string old_image = manager_image_of(*before->second);
      if (manager_image_of(*pool->live) != controllers_image || old_image == controllers_image) continue;
      plan_["notes"].push_back(
          fmt::format("DaemonSet {} would take the controller's driver manager, {}, for {}, which changes the digest",
                      name, controllers_image, old_image));
    }
  }

  void add_batches(const std::vector<WorkloadPtr>& workloads) {
    std::vector<rollout::ForecastDriver> drivers;
    for (const auto& [id, budget] : snapshot_.budgets()) {
      drivers.push_back({budget.driver(), {}});
      for (const auto& [uid, entry] : budget.entries()) {
        NodeReport report = entry.report;
        if (report.wants_slot) report.state = UpgradeState::required;
        if (report.state == UpgradeState::failed && will_retry(snapshot_.nodes().at(report.node->name))) {
          report.state = UpgradeState::pod_restart;
        }
        drivers.back().nodes.push_back(std::move(report));
      }
    }
    rollout::Forecast forecast = rollout::forecast(snapshot_.fleet().rollout_policies(), drivers, workloads, now_);
    stuck_ = std::move(forecast.stuck);
    for (const rollout::Batch& batch : forecast.batches) {
      Json entry{{"after", Json::array()}, {"nodes", Json::array()}};
      for (const rollout::Block& block : batch.after) {
        // A forecast's upgrades take no time, so the hour at which its soaks end would mislead.
        const auto end = block.reason == rollout::reason::soaking ? block.message.find(" until ") : std::string::npos;
        entry["after"].push_back(
            {{"driver", block.driver}, {"reason", block.reason}, {"message", block.message.substr(0, end)}});
      }
      for (const auto& [driver, names] : batch.nodes) {
        for (const std::string& name : names) entry["nodes"].push_back(name);
      }
      plan_["batches"].push_back(std::move(entry));
    }
  }

  void add_node(const NodeFacts& facts) {
    const auto found = nodes_before_.find(facts.node->name);
    const NodeFacts& before = found == nodes_before_.end() ? facts : found->second;
    const std::string_view action = action_of(facts);
    if (action == "none" && present_owner(before) == wanted_owner(facts)) return;
    const PodPtr pod = driver_pod(before);
    const PoolViewPtr& pool = facts.assignment.pool;
    Json node{{"name", facts.node->name},
              {"action", action},
              {"cause", cause_of(facts)},
              {"fromOwner", present_owner(before)},
              {"toOwner", wanted_owner(facts)},
              {"fromImage", pod ? pod->image : ""},
              {"toImage", pool && pool->target ? pool->target->facts.image : ""},
              {"alreadyPending", action != "none" && action_of(before) != "none"},
              {"inFlight", report_of(facts).holds_slot && !report_of(facts).given_up()},
              {"heldBy", held_by(facts)}};
    Disruption disruption;
    if ((action == "upgrade" || action == "remove") && text_at(node, {"heldBy"}).empty() && facts.assignment.driver) {
      disruption = disruption_of(workloads_[facts.node->name], facts.assignment.driver->policy);
    }
    node["waitsFor"] = names_of(disruption.awaited);
    node["evicts"] = names_of(disruption.evicted);
    node["failure"] = disruption.failure;
    evicted_.insert(evicted_.end(), disruption.evicted.begin(), disruption.evicted.end());
    plan_["nodes"].push_back(std::move(node));
  }

  std::string held_by(const NodeFacts& facts) const {
    if (const auto found = stuck_.find(facts.node->name); found != stuck_.end()) return found->second;
    const NodeReport report = report_of(facts);
    if (report.given_up()) return fmt::format("it has failed, and is skipped by the label {}", label::upgrade_skip);
    const bool goes = report.wants_slot || report.holds_slot || !replaces_pod(upgrade_need(facts));
    return goes ? "" : waiting_for(facts, now_);
  }

  void add_summary() {
    const auto count = [&](const auto& test) {
      return std::count_if(plan_["nodes"].begin(), plan_["nodes"].end(), test);
    };
    const auto doing = [&](std::string_view action) {
      return count([&](const Json& node) { return text_at(node, {"action"}) == action; });
    };
    plan_["summary"] = {{"ownerChanges", count([](const Json& node) { return node["fromOwner"] != node["toOwner"]; })},
                        {"upgrades", doing("upgrade")},
                        {"restartsInPlace", doing("restartInPlace")},
                        {"installs", doing("install")},
                        {"removals", doing("remove")},
                        {"held", count([](const Json& node) { return !text_at(node, {"heldBy"}).empty(); })},
                        {"evictions", evicted_.size()}};
  }

  ClusterSnapshot& snapshot_;
  const WallTime now_;
  const ClusterSnapshot::Objects objects_before_;
  const std::map<std::string, NodeFacts> nodes_before_;
  const StringMap problems_before_;
  std::map<std::string, std::vector<WorkloadPtr>> workloads_;  // by node
  std::map<std::string, std::string> stuck_;
  std::vector<WorkloadPtr> evicted_;
  Json plan_;
};

}  // namespace

Result<Json> make_plan(ClusterSnapshot& snapshot, const std::vector<ObjectPtr>& objects,
                       const NodeWorkloadsReader& read_node_workloads, WallTime now) {
  snapshot.resolve();
  return Planner(snapshot, now).make(objects, read_node_workloads);
}

std::string_view action_of(const NodeFacts& facts) {
  const Need need = upgrade_need(facts);
  if (need == Need::leave) return "remove";
  if (replaces_pod(need)) return can_restart_in_place(facts) ? "restartInPlace" : "upgrade";
  const Assignment& assignment = facts.assignment;
  const bool served = assignment.pool && assignment.pool->target && !assignment.leave_unchanged && !turned_off(facts);
  return served && !driver_pod(facts) ? "install" : "none";
}

std::string cause_of(const NodeFacts& facts) {
  const Need need = upgrade_need(facts);
  if (!replaces_pod(need)) return "";
  const PoolViewPtr& pool = facts.assignment.pool;
  if ((need != Need::outdated && need != Need::move) || !pool || !pool->target) return std::string(describe(need));
  if (can_restart_in_place(facts)) return "the driver's digest is the same";
  const PodPtr pod = driver_pod(facts);
  if (pod->digest.empty()) return "the running driver has no digest";
  if (pod->digest != pool->target->facts.digest) return "the driver's digest changes";
  if (!pod->keeps_modules || !pool->target->facts.keeps_modules) return "this driver cannot keep its modules loaded";
  return std::string(describe(Need::requested));
}

std::string manager_image_of(const Object& daemon_set) {
  for (const Json& container : at(daemon_set.body, {"spec", "template", "spec", "initContainers"})) {
    if (text_at(container, {"name"}) == "k8s-driver-manager") return text_at(container, {"image"});
  }
  return "";
}

}  // namespace gpufleet::reports
