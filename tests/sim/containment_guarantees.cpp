#include "tests/sim/containment_guarantees.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gpufleet::sim {
namespace {

std::string version_in(std::string_view image) {
  const std::string_view tag = image.substr(image.rfind(':') + 1);
  return std::string(tag.substr(0, tag.find('-')));
}

/// A person may let a failed node try the newest spec at once, unless only its operands have failed.
bool was_retried_for_its_driver(const Store& store, const Version& node, std::uint64_t since) {
  const auto is_working_driver = [&](const Version* pod) {
    return is_driver_pod(*pod) && pod->node == node.name && pod->ready && !pod->deleting;
  };
  for (const Version* then = &node; then != nullptr && in_flight(*then); then = then->previous) {
    if (has_failed(*then) && !then->annotation("gpufleet.io/retry").empty()) {
      const Versions pods = store.pods.as_of(then->number);
      if (!is_for_operands_only(*then) || std::none_of(pods.begin(), pods.end(), is_working_driver)) return true;
    }
    if (then->number < since) break;
  }
  return false;
}

std::string driver_selected_by(const Version& daemon_set) {
  const std::string owner = text_at(daemon_set.spec(), {"template", "spec", "nodeSelector", owner_label});
  return owner.empty() ? legacy_driver : owner;
}

const Json& entry_of(const Version& policy, std::string_view driver) {
  static const Json none;
  for (const Json& entry : at(policy.body, {"status", "drivers"})) {
    if (view_at(entry, {"name"}) == driver) return entry;
  }
  return none;
}

bool differ_only_in_versions_and_pauses(Intent a, Intent b) {
  for (Intent* intent : {&a, &b}) {
    intent->legacy.version.clear();
    for (auto& [name, wish] : intent->drivers) wish.version.clear();
    for (auto& [name, wish] : intent->policies) wish.paused = false;
  }
  return std::tie(a.mode, a.legacy, a.drivers, a.policies, a.operands) ==
         std::tie(b.mode, b.legacy, b.drivers, b.policies, b.operands);
}

}  // namespace

ContainmentGuarantees::ContainmentGuarantees(Run& run, Store& store, const ApiServer& server, const Intents& intents)
    : run_(run), store_(store), intents_(intents) {
  store.observers.emplace_back([this, &server](const Version& change) {
    if (change.table == &store_.pods || change.table == &store_.nodes) note_versions_in_use();
    if (change.gone) return;
    const bool is_new = change.born == change.number;
    if (change.table == &store_.pods && !change.node.empty() && (is_new || change.previous->node.empty()))
      check_start(change);
    if (server.caller() == nullptr) return;
    if (change.table == &store_.rollout_policies) check_stage_end(change);
    const std::string_view abandoned = change.annotation(rolled_back_annotation);
    if (!abandoned.empty() && (is_new || change.previous->annotation(rolled_back_annotation) != abandoned))
      check_rollback(change);
  });
}

bool ContainmentGuarantees::was_at_rest(const std::string& driver, const std::string& policy, const Intent& intent,
                                        std::uint64_t at) const {
  const Versions policies = store_.rollout_policies.as_of(at);
  const bool was_finished = std::any_of(policies.begin(), policies.end(), [&](const Version* then) {
    const Json& entry = entry_of(*then, driver);
    return then->name == policy && view_at(entry, {"proof"}) == "Finished" &&
           view_at(entry, {"version"}) == intent.driver(driver)->version;
  });
  // The status may have yet to speak of an edit for which a node is already in flight.
  const Versions nodes = store_.nodes.as_of(at);
  const auto changes_its_driver = [&](const Version* node) {
    return in_flight(*node) && !is_for_operands_only(*node) && flight_field(*node, "slot") == driver;
  };
  if (!was_finished || std::any_of(nodes.begin(), nodes.end(), changes_its_driver)) return false;
  // While another policy holds the driver's first revision in a stage, there is no proven one.
  const auto holds_the_first = [&](const Version* then) {
    const Json& entry = entry_of(*then, driver);
    return number_at(entry, {"sequence"}) == 1 && number_at(entry, {"stage"}) > 0 &&
           view_at(entry, {"proof"}) == "None";
  };
  if (std::any_of(policies.begin(), policies.end(), holds_the_first)) return false;
  // A driver that has lost all its nodes, and so its DaemonSets, has nothing to go back to.
  const Versions sets = store_.daemon_sets.as_of(at);
  return std::any_of(sets.begin(), sets.end(), [&](const Version* set) {
    return !set->annotation("gpufleet.io/specs").empty() && driver_selected_by(*set) == driver &&
           store_.daemon_sets.with_uid(set->uid) != nullptr;
  });
}

std::optional<ContainmentGuarantees::Trial> ContainmentGuarantees::trial_of(const std::string& driver) const {
  const Intent& last = intents_.back();
  const DriverWish* wish = last.driver(driver);
  if (wish == nullptr || !wish->auto_upgrade) return std::nullopt;
  const auto staged = std::find_if(last.policies.begin(), last.policies.end(), [&](const auto& it) {
    return it.second.covers(driver) && !it.second.stages.empty();
  });
  const auto has_it = [&](const Intent& intent) {
    return intent.driver(driver) && intent.driver(driver)->version == wish->version;
  };
  const auto first = std::find_if(intents_.begin(), intents_.end(), has_it);
  if (staged == last.policies.end() || !std::all_of(first, intents_.end(), has_it)) return std::nullopt;
  for (auto later = std::prev(intents_.end()); later != intents_.begin(); --later) {
    if (!differ_only_in_versions_and_pauses(*std::prev(later), last)) break;
    if (later <= first && was_at_rest(driver, staged->first, *std::prev(later), later->since - 1))
      return Trial{wish->version, first->since, staged->first};
  }
  return std::nullopt;
}

bool ContainmentGuarantees::has_passed(std::string_view version, std::string_view policy) const {
  for (const Version* stored : store_.rollout_policies.log) {
    if (!policy.empty() && stored->name != policy) continue;
    for (const Json& entry : at(stored->body, {"status", "drivers"})) {
      const std::string_view proof = view_at(entry, {"proof"});
      if (view_at(entry, {"version"}) == version && (proof == "Passed" || proof == "Finished")) return true;
    }
  }
  return false;
}

std::set<std::string_view> ContainmentGuarantees::admitted_since(std::uint64_t number, bool ended) const {
  std::set<std::string_view> admitted;
  std::set<std::string_view> released;
  const Versions& log = store_.nodes.log;
  for (auto place = log.begin() + static_cast<std::ptrdiff_t>(store_.nodes.position_after(number)); place != log.end();
       ++place) {
    const Version& node = **place;
    if (node.born == node.number) continue;
    if (in_flight(node) && !in_flight(*node.previous)) admitted.insert(node.uid);
    if (!in_flight(node) && in_flight(*node.previous)) released.insert(node.uid);
  }
  return ended ? released : admitted;
}

void ContainmentGuarantees::check_start(const Version& pod) {
  const Version* set = store_.daemon_sets.with_uid(pod.owner_uid);
  const Version* node = store_.nodes.find(pod.node);
  if (!is_driver_pod(pod) || set == nullptr || node == nullptr) return;
  const auto trial = trial_of(driver_selected_by(*set));
  if (!trial || has_passed(trial->version, trial->policy)) return;
  // Pods are bound by name, so a node that returns at once may find the pod of its predecessor.
  const auto admitted = admitted_since(trial->since, false);
  bool was_admitted = admitted.contains(node->uid);
  const Version* first = node;
  while (first->born != first->number) first = first->previous;
  if (const Version* former = first->previous; former != nullptr && !node->annotation("gpufleet.io/loaded").empty())
    was_admitted = was_admitted || admitted.contains(former->uid);
  if (version_in(image_of(pod)) != trial->version) {
    if (!was_admitted && node->born > trial->since) run_.count("work: new nodes that get the proven driver");
    if (!was_admitted && in_flight(*node)) run_.count("work: nodes in flight that are kept from a later spec");
  } else if (!was_admitted && !was_retried_for_its_driver(store_, *node, trial->since)) {
    run_.violate("no node outside the open stage starts an unproven template",
                 fmt::format("{} on {}", pod.name, node->name));
  }
}

void ContainmentGuarantees::check_stage_end(const Version& policy) {
  for (const Json& entry : at(policy.body, {"status", "drivers"})) {
    const std::string driver = text_at(entry, {"name"});
    const std::string_view ended = view_at(entry, {"stageEndedAt"});
    if (ended.empty() || ended == view_at(entry_of(*policy.previous, driver), {"stageEndedAt"})) continue;
    const auto trial = trial_of(driver);
    if (!trial || trial->policy != policy.name || view_at(entry, {"version"}) != trial->version) continue;
    const StageWish& stage =
        intents_.back().policies.at(trial->policy).stages.at(static_cast<std::size_t>(number_at(entry, {"stage"}) - 1));
    const bool has_more = number_at(entry, {"nodes", "waiting"}) > 0;
    const std::int64_t least = stage.even_rack_only || !has_more ? 1 : stage.nodes;
    run_.count("work: stages that end");
    if (std::ssize(admitted_since(trial->since, true)) < least)
      run_.violate("only nodes that it has upgraded end a stage", fmt::format("{} of {}", driver, policy.name));
  }
}

void ContainmentGuarantees::note_versions_in_use() {
  std::map<std::string_view, std::set<std::string>> placed;  // by their DaemonSet's UID
  std::set<std::string_view> working;
  for (const Version* pod : store_.pods.live) {
    if (pod->node.empty() || !is_driver_pod(*pod)) continue;
    const Version* node = store_.nodes.find(pod->node);
    if (node == nullptr || !node->ready || !node->label(skip_label).empty()) continue;
    if (!node->label(pool_label).empty() && node->label(pool_label) != pod->label("app")) continue;
    placed[pod->owner_uid].insert(version_in(image_of(*pod)));
    if (pod->ready) working.insert(pod->owner_uid);
  }
  for (const auto& [set, versions] : placed) {
    if (versions.size() == 1 && working.contains(set)) run_by_all_.insert(*versions.begin());
  }
}

bool ContainmentGuarantees::has_failed_by_driver(std::string_view revision) const {
  const auto has_crashed = [&](const Version& node) {
    return std::any_of(store_.pods.log.begin(), store_.pods.log.end(), [&](const Version* pod) {
      return pod->node == node.name && is_driver_pod(*pod) && pod->text().find("CrashLoopBackOff") != std::string::npos;
    });
  };
  return std::any_of(store_.nodes.log.begin(), store_.nodes.log.end(), [&](const Version* node) {
    if (has_failed(*node)) {
      const std::string cause = flight_field(*node, "failure");
      const bool fails_now = node->born != node->number && !has_failed(*node->previous);
      return fails_now && node->ready && flight_field(*node, "revision") == revision &&
             (cause == "restart" || cause == "validation");
    }
    const bool was_upgraded = node->annotation("gpufleet.io/upgraded").find(revision) != std::string_view::npos;
    return was_upgraded && (reports_fault(*node) || has_crashed(*node));
  });
}

void ContainmentGuarantees::check_rollback(const Version& daemon_set) {
  run_.count("work: DaemonSets rolled back");
  const std::string goal =
      version_in(view_at(at(daemon_set.spec(), {"template", "spec", "containers"}).at(0), {"image"}));
  if (!run_by_all_.contains(goal) && !has_passed(goal, ""))
    run_.violate("a rollback goes only to a proven revision", fmt::format("{} to {}", daemon_set.name, goal));

  const std::string_view abandoned = daemon_set.annotation(rolled_back_annotation);
  const Versions& sets = store_.daemon_sets.log;
  const bool was_asked_for = std::any_of(sets.begin(), sets.end(), [&](const Version* set) {
    return set->annotation(rollback_annotation).find(abandoned) != std::string_view::npos;
  });
  if (!was_asked_for && !has_failed_by_driver(abandoned))
    run_.violate("a policy rolls back only for a failure of the driver", daemon_set.name);
}

}  // namespace gpufleet::sim
