#include "reports/progress.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"
#include "rules/model/upgrade_record.hpp"
#include "rules/rollout/policy.hpp"
#include "rules/rollout/status.hpp"
#include "rules/upgrade/need.hpp"

namespace gpufleet::reports {
namespace {

constexpr std::size_t most_nodes_listed = 10;
/// The phase of the whole is the first of these that some driver has.
constexpr std::array<std::string_view, 9> phases_by_weight{
    "Error", "Halted", "RollingBack", "RolledBack", "Failed", "Progressing", "Waiting", "Pending", "Complete"};
constexpr std::size_t stopped_phases = 5;

const Json& condition_of(const Object& source, std::string_view type) {
  static const Json none;
  for (const Json& condition : at(source.body, {"status", "conditions"})) {
    if (text_at(condition, {"type"}) == type) return condition;
  }
  return none;
}

bool was_seen(const Object& source) {
  return number_at(condition_of(source, "Ready"), {"observedGeneration"}, -1) >= source.generation;
}

struct Covering {
  rollout::Policy policy;
  rollout::PolicyStatus status;
  std::optional<rollout::DriverRolloutStatus> entry;  // only if it is of the present policy and revision
};

std::vector<Covering> policies_over(const ClusterSnapshot& snapshot, const DriverView& driver) {
  std::vector<Covering> found;
  for (const ObjectPtr& object : snapshot.fleet().rollout_policies()) {
    Covering each{rollout::read_policy(object), rollout::read_policy_status(at(object->body, {"status"})), {}};
    if (!each.policy.covers(driver.id)) continue;
    const rollout::DriverRolloutStatus* entry = each.status.driver(driver.id);
    if (entry != nullptr && entry->record.spec_hash == driver.spec_hash && entry->record.driver_uid == driver.uid &&
        each.status.observed_generation >= object->generation) {
      each.entry = *entry;
    }
    found.push_back(std::move(each));
  }
  return found;
}

class DriverProgress {
 public:
  DriverProgress(const ClusterSnapshot& snapshot, const DriverFindings& plan, const UpgradeBudget& budget, WallTime now)
      : snapshot_(snapshot),
        plan_(plan),
        budget_(budget),
        counts_(budget.counts()),
        policies_(policies_over(snapshot, *plan.view)),
        now_(now) {
    for (const auto& [uid, entry] : budget.entries()) {
      if (entry.report.member) members_.push_back(&entry.report);
    }
    std::sort(members_.begin(), members_.end(), [](const NodeReport* a, const NodeReport* b) {
      const auto rank = [](const NodeReport* report) { return report->state == UpgradeState::failed ? 0 : 1; };
      return rank(a) != rank(b) ? rank(a) < rank(b) : a->node->name < b->node->name;
    });
  }

  void add_to(Json& driver) const {
    std::tie(driver["phase"], driver["message"]) = phase();
    driver["version"] = plan_.view->version;
    driver["nodes"] = {{"total", counts_.total},         {"expected", counts_.expected},
                       {"upToDate", counts_.settled},    {"waiting", counts_.waiting},
                       {"inFlight", counts_.slots_used}, {"failed", counts_.in(UpgradeState::failed)}};
    driver["states"] = Json::object();
    for (std::size_t index = 1; index < upgrade_state_names.size(); ++index) {
      if (counts_.by_state[index] > 0)
        driver["states"][std::string(upgrade_state_names[index])] = counts_.by_state[index];
    }
    driver["budget"] = {{"slotsUsed", counts_.slots_used},
                        {"slotsAllowed", budget_.slots_allowed()},
                        {"unavailable", counts_.unavailable},
                        {"unavailableAllowed", budget_.unavailable_allowed()}};
    driver["policies"] = stages();
    driver["blockedBy"] = slot_blocks(snapshot_, budget_);
    add_node_blocks(driver["blockedBy"]);
    driver["inFlight"] = in_flight_nodes();
    const auto finish = driver["phase"] == "Progressing" || driver["phase"] == "Waiting" ? estimate() : std::nullopt;
    driver["estimatedFinish"] = finish ? Json(format_time(*finish)) : Json();
  }

 private:
  const NodeFacts& facts_of(const NodeReport& report) const { return snapshot_.nodes().at(report.node->name); }

  std::pair<std::string, std::string> phase() const {
    if (plan_.state == "notReady") return {"Error", plan_.message};
    for (const Covering& each : policies_) {
      if (each.policy.problem)
        return {"Error", "RolloutPolicy " + each.policy.name() + ": " + each.policy.problem->message()};
    }
    if (!was_seen(*plan_.source)) {
      return {"Pending", fmt::format("the controller has not yet seen generation {}", plan_.source->generation)};
    }
    // Such as a missing Secret or a refused write, which only the controller can know of.
    if (const Json& error = condition_of(*plan_.source, "Error");
        text_at(error, {"status"}) == "True" && text_at(error, {"reason"}) == "ReconcileFailed") {
      return {"Error", text_at(error, {"message"})};
    }
    for (const Covering& each : policies_) {
      const std::string theirs = each.entry ? each.entry->phase : "";
      if (theirs == rollout::phase::halted || theirs == rollout::phase::rolling_back ||
          theirs == rollout::phase::rolled_back) {
        return {theirs, rollback_message()};
      }
    }
    if (plan_.view->rolled_back)
      return {counts_.settled < counts_.expected ? "RollingBack" : "RolledBack", rollback_message()};
    if (!plan_.waiting.empty()) return {"Pending", plan_.waiting};
    return phase_of_nodes();
  }

  std::string rollback_message() const {
    std::set<std::string> images;
    for (const NodeReport* report : members_) {
      const PoolViewPtr& pool = facts_of(*report).assignment.pool;
      if (pool && pool->rolled_back && pool->target) images.insert(pool->target->facts.image);
    }
    return images.empty() ? "" : fmt::format("its nodes get {} until the spec changes", fmt::join(images, ", "));
  }

  std::pair<std::string, std::string> phase_of_nodes() const {
    const auto stuck = std::count_if(members_.begin(), members_.end(), [&](const NodeReport* report) {
      return report->state == UpgradeState::failed && !report->skipped && !will_retry(facts_of(*report));
    });
    if (counts_.slots_used > stuck) return {"Progressing", ""};
    if (stuck > 0 && (counts_.waiting == 0 || budget_.next() == nullptr)) {
      return {"Failed", "no upgrade can go on until the failed nodes are mended, retried or skipped"};
    }
    if (counts_.settled < counts_.expected) return {"Waiting", ""};
    const bool all_seen = std::all_of(policies_.begin(), policies_.end(), [](const Covering& each) {
      return each.status.observed_generation >= each.policy.source->generation;
    });
    if (!all_seen) return {"Pending", "the controller has not yet seen the latest RolloutPolicy"};
    if (text_at(plan_.source->body, {"status", "state"}) != "ready") {
      return {"Pending", "the controller has not yet reported it ready"};
    }
    const std::int64_t given_up = counts_.in(UpgradeState::failed);
    return {"Complete", given_up == 0 ? "" : fmt::format("but for failed nodes that are skipped: {}", given_up)};
  }

  Json stages() const {
    Json found = Json::array();
    for (const Covering& each : policies_) {
      found.push_back({{"name", each.policy.name()},
                       {"paused", each.policy.paused},
                       {"stage", each.entry ? each.entry->record.stage : 0},
                       {"stages", each.policy.stages.size() + 1}});
    }
    return found;
  }

  /// Nodes that are behind for a reason of their own, the commonest reasons first.
  void add_node_blocks(Json& blocks) const {
    std::map<std::string, std::vector<const Node*>> by_reason;
    for (const NodeReport* report : members_) {
      if (report->settled || !report->expected || report->wants_slot || report->holds_slot) continue;
      const NodeFacts& facts = facts_of(*report);
      std::string reason = waiting_for(facts, now_);
      const PodPtr pod = driver_pod(facts);
      if (const auto at_name = pod ? reason.find(pod->name) : std::string::npos; at_name != std::string::npos) {
        reason.erase(at_name, pod->name.size() + 1);
      }
      if (!reason.empty() && reason != plan_.message) by_reason[reason].push_back(report->node.get());
    }
    std::vector<std::pair<std::string, std::vector<const Node*>>> sorted(by_reason.begin(), by_reason.end());
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const auto& a, const auto& b) { return a.second.size() > b.second.size(); });
    sorted.resize(std::min(sorted.size(), most_nodes_listed));
    for (const auto& [reason, nodes] : sorted) {
      blocks.push_back(
          {{"reason", "Node"}, {"message", reason}, {"nodes", nodes.size()}, {"firstNode", nodes[0]->name}});
    }
  }

  Json in_flight_nodes() const {
    Json nodes = Json::array();
    for (const NodeReport* report : members_) {
      if (!report->holds_slot || nodes.size() == most_nodes_listed) continue;
      nodes.push_back({{"name", report->node->name},
                       {"state", name_of(report->state)},
                       {"reason", waiting_for(facts_of(*report), now_)}});
    }
    return nodes;
  }

  std::optional<WallTime> estimate() const {
    if (policies_.empty()) return estimate_from_pace();
    WallTime latest;
    for (const Covering& each : policies_) {
      if (!each.entry || !each.entry->estimated_finish) return std::nullopt;
      latest = std::max(latest, *each.entry->estimated_finish);
    }
    return latest;
  }

  /// The pace since the driver was last ready. It holds only if every node had to go, as after a new template.
  std::optional<WallTime> estimate_from_pace() const {
    const auto began = parse_time(text_at(condition_of(*plan_.source, "Ready"), {"lastTransitionTime"}));
    const bool whole_fleet = std::all_of(members_.begin(), members_.end(), [&](const NodeReport* report) {
      return !report->wants_slot || upgrade_need(facts_of(*report)) == Need::outdated;
    });
    if (!began || *began >= now_ || !whole_fleet || counts_.settled == 0 || counts_.slots_used == 0)
      return std::nullopt;
    return now_ + (now_ - *began) * (counts_.expected - counts_.settled) / counts_.settled;
  }

  const ClusterSnapshot& snapshot_;
  const DriverFindings& plan_;
  const UpgradeBudget& budget_;
  const NodeCounts& counts_;
  const std::vector<Covering> policies_;
  const WallTime now_;
  std::vector<const NodeReport*> members_;  // failed ones first, then in name order
};

/// For one that serves no nodes. Its spec still decides what the others do, so it must have been seen.
void add_idle_phase(Json& driver, const DriverFindings& plan) {
  const bool faulty = plan.state == "notReady" && plan.source->kind == nvidia_drivers;
  driver["phase"] = faulty ? "Error" : "Inactive";
  driver["message"] = plan.message;
  if (faulty || was_seen(*plan.source)) return;
  driver["phase"] = "Pending";
  driver["message"] = fmt::format("the controller has not yet seen generation {}", plan.source->generation);
}

std::string_view phase_of_all(const Json& drivers) {
  for (const std::string_view phase : phases_by_weight) {
    const auto has_it = [&](const Json& driver) { return text_at(driver, {"phase"}) == phase; };
    if (std::any_of(drivers.begin(), drivers.end(), has_it)) return phase;
  }
  return "Inactive";
}

}  // namespace

Json slot_blocks(const ClusterSnapshot& snapshot, const UpgradeBudget& budget) {
  Json blocks = Json::array();
  for (const Covering& each : policies_over(snapshot, *budget.driver())) {
    for (const rollout::Block& block : each.status.blocked_by) {
      if (!each.entry || block.driver != budget.driver()->id) continue;
      blocks.push_back({{"reason", block.reason},
                        {"message", block.message},
                        {"nodes", block.nodes},
                        {"policy", each.policy.name()}});
    }
  }
  if (blocks.empty() && budget.counts().waiting > 0 && budget.next() == nullptr) {
    blocks.push_back({{"reason", "Budget"}, {"message", budget.shortage()}, {"nodes", budget.counts().waiting}});
  }
  return blocks;
}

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
  for (const DriverViewPtr& driver : snapshot.fleet().drivers()) {
    if (driver->policy.auto_upgrade && driver->policy.max_unavailable.value == 0)
      warnings.push_back(fmt::format("driver {} has a maxUnavailable of 0, so no upgrade of it starts", driver->id));
  }
  return warnings;
}

Result<Json> progress_of(const ClusterSnapshot& snapshot, const std::vector<std::string>& names, WallTime now) {
  const auto budgets = snapshot.budgets();
  std::set<std::string> unknown(names.begin(), names.end());
  Json drivers = Json::array();
  for (const DriverFindings& plan : snapshot.drivers()) {
    const Object& source = *plan.source;
    if (!names.empty() && std::find(names.begin(), names.end(), source.name) == names.end()) continue;
    unknown.erase(source.name);
    Json driver{{"kind", source.kind.kind}, {"name", source.name}};
    if (plan.view) {
      DriverProgress(snapshot, plan, budgets.at(plan.view->id), now).add_to(driver);
    } else {
      add_idle_phase(driver, plan);
    }
    drivers.push_back(std::move(driver));
  }
  if (!unknown.empty()) return failure(fmt::format("there is no NVIDIADriver or ClusterPolicy {:?}", *unknown.begin()));
  const FleetSummary& summary = snapshot.fleet().summary();
  return Json{{"namespace", snapshot.operator_namespace()},
              {"phase", phase_of_all(drivers)},
              {"gpuNodes", summary.gpu_nodes},
              {"unownedNodes", summary.unowned_nodes},
              {"conflict", summary.conflict.message},
              {"warnings", warnings_of(snapshot)},
              {"drivers", drivers}};
}

Ending ending_of(const Json& progress) {
  const std::string phase = text_at(progress, {"phase"});
  if (phase == "Complete" || phase == "Inactive") return Ending::complete;
  const auto* const end = phases_by_weight.begin() + stopped_phases;
  return std::find(phases_by_weight.begin(), end, phase) == end ? Ending::none : Ending::stopped;
}

}  // namespace gpufleet::reports
