#include "tests/sim/policy_guarantees.hpp"

#include <algorithm>

#include "tests/sim/views.hpp"

namespace gpufleet::sim {

using namespace std::chrono_literals;

void PolicyGuarantees::admitted(const Evidence& known, const Version& node, const std::string& driver) {
  // A slot for a MIG layout makes the node no canary.
  if (!is_for_layout_only(node)) admissions_.push_back({node.uid, driver, known.horizon.version, run_.now()});
  for (const auto& entry : known.intents.front()->policies) {
    const auto is_in_force = [&](const Intent& intent) {
      const auto found = intent.policies.find(entry.first);
      return found != intent.policies.end() && *found == entry;
    };
    if (entry.second.covers(driver) && known.always(is_in_force)) check(known, entry.first, entry.second, node, driver);
  }
}

void PolicyGuarantees::check(const Evidence& known, const std::string& name, const PolicyWish& policy,
                             const Version& node, const std::string& driver) {
  run_.count("work: admissions under a RolloutPolicy");
  if (known.intents.front()->policies.size() > 1) run_.count("work: admissions beside a second RolloutPolicy");
  const auto require = [&](bool holds, std::string_view guarantee) {
    if (!holds) run_.violate(guarantee, fmt::format("{} got a slot of {} under {}", node.name, driver, name));
  };
  const auto was_asked = [&](std::string_view ending) {
    const Versions& sets = store_.daemon_sets.log;
    return std::any_of(sets.begin(), sets.end(), [&](const Version* set) {
      return !set->annotation(rollback_annotation).empty() && set->annotation(rollback_annotation).ends_with(ending);
    });
  };
  if (!was_asked(" now")) {
    require(!policy.paused, "nothing starts while paused");
    require(!outside_window(known, policy), "nothing starts outside a window");
  }
  require(!over_budget(known, policy, node), "no grant beyond the policy's budget");
  require(!policy.one_rack || !in_second_rack(policy, node), "no more domains than maxDomains");
  require(!policy.protects || policy.deadline.count() > 0 || !has_protected_pod(known, node),
          "a protected pod's node waits");
  // A rollback ignores the stages and halts of all policies.
  const auto may_roll_back = [&](const Intent& intent) {
    return std::any_of(intent.policies.begin(), intent.policies.end(),
                       [&](const auto& entry) { return entry.second.rolls_back && entry.second.covers(driver); });
  };
  if (std::any_of(intents_.begin(), intents_.end(), may_roll_back) || was_asked("")) return;
  require(!halted(known, policy, node, driver), "nothing starts after a halt");
  const auto stage_rule = broken_stage_rule(known, name, policy, node, driver);
  require(stage_rule.empty(), stage_rule);
}

void PolicyGuarantees::released(const Version& node) {
  // A node that changes drivers in flight keeps its slot, but proves the driver that it ends up with.
  const std::string owner(node.label(owner_label));
  // The operands of a node whose driver was deleted are the ClusterPolicy's, whatever its label still says.
  const bool of_cluster_policy =
      run_.manages_operands ? store_.drivers.find(owner) == nullptr : owner.empty() && !node.label(pool_label).empty();
  releases_.push_back({node.uid, of_cluster_policy ? legacy_driver : owner, node.number, run_.now(),
                       node.label(state_label) == "upgrade-required"});
}

bool PolicyGuarantees::outside_window(const Evidence& known, const PolicyWish& policy) const {
  if (!policy.window) return false;
  const auto [start, end] = *policy.window;
  const auto now = run_.wall_now().time_since_epoch();
  for (auto minute = (now - (run_.now() - known.horizon.time) - 1s) / 1min; minute <= now / 1min; ++minute) {
    const auto of_day = minute % 1440;
    if (start < end ? of_day >= start && of_day < end : of_day >= start || of_day < end) return false;
  }
  return true;
}

bool PolicyGuarantees::over_budget(const Evidence& known, const PolicyWish& policy, const Version& node) const {
  if (!policy.max_unavailable) return false;
  const auto load = known.load([&](std::string_view driver) {
    return policy.covers(driver) && known.always([&](const Intent& intent) {
      return intent.driver(driver) != nullptr && intent.uses_nvidia_drivers() == (driver != legacy_driver);
    });
  });
  const auto widest = known.load([&](std::string_view driver) { return policy.covers(driver); });
  const bool adds = !known.ever(*node.previous, std::mem_fn(&Version::cordoned));
  return (adds ? load.least_unavailable : load.least_in_flight) > policy.max_unavailable->of(widest.most_nodes);
}

bool PolicyGuarantees::in_second_rack(const PolicyWish& policy, const Version& node) const {
  bool own = false;
  bool other = false;
  for (const Version* peer : store_.nodes.live) {
    if (peer == &node || !in_flight(*peer)) continue;
    const bool same = peer->label("rack") == node.label("rack");
    const bool has_its_slot = policy.covers(flight_field(*peer, "slot"));
    // A node that comes over in another driver's slot has opened its rack too.
    own = own || (same && (has_its_slot || policy.covers(flight_field(*peer, "owner"))));
    other = other || (!same && has_its_slot && !has_failed(*peer));
  }
  return other && !own;
}

bool PolicyGuarantees::has_protected_pod(const Evidence& known, const Version& node) const {
  return std::any_of(store_.pods.live.begin(), store_.pods.live.end(), [&](const Version* pod) {
    return pod->node == node.name && pod->label("app") == "training" && !pod->deleting &&
           pod->born <= std::min(known.horizon.version, known.horizon.workloads_version);
  });
}

bool PolicyGuarantees::halted(const Evidence& known, const PolicyWish& policy, const Version& node,
                              const std::string& driver) const {
  if (policy.max_failed == 0) return false;
  const std::string revision = flight_field(node, "revision");
  const auto failed_on_it = [&](const Version& peer) {
    if (!has_failed(peer) || !peer.label(skip_label).empty() || flight_field(peer, "slot") != driver) return false;
    if (const std::string cause = flight_field(peer, "failure"); cause == "eviction" || cause == "pod-deletion")
      return false;
    if (!is_for_operands_only(peer)) return flight_field(peer, "revision") == revision;
    return !policy.operands.empty() && flight_field(peer, "failure") == "operand" &&
           flight_field(peer, "operandsRevision") == flight_field(node, "operandsRevision");
  };
  return std::count_if(store_.nodes.live.begin(), store_.nodes.live.end(),
                       [&](const Version* peer) { return known.always(*peer, failed_on_it); }) >= policy.max_failed;
}

std::uint64_t PolicyGuarantees::operands_last_changed() const {
  const Versions& changes = store_.daemon_sets.log;
  const auto last = std::find_if(changes.rbegin(), changes.rend(), [](const Version* set) {
    const auto operand = set->label("gpufleet.io/operand");
    return (operand == "toolkit" || operand == "mps") &&
           (set->gone || set->born == set->number || set->spec() != set->previous->spec());
  });
  return last == changes.rend() ? 0 : (*last)->number;
}

std::optional<std::uint64_t> PolicyGuarantees::undisturbed_rollout(const PolicyWish& policy,
                                                                   const std::string& driver) const {
  const Intent& last = intents_.back();
  if (last.driver(driver) == nullptr) return std::nullopt;
  const auto is_first_with = [&](const auto& same) {
    return std::none_of(intents_.begin(), std::prev(intents_.end()), same);
  };
  // In the other modes the ClusterPolicy stands only for its operands.
  const bool is_installed = driver != legacy_driver || last.mode == Intent::Mode::cluster_policy;
  const bool new_driver =
      is_installed && is_first_with([&](const Intent& intent) {
        return intent.driver(driver) && intent.driver(driver)->version == last.driver(driver)->version;
      });
  const std::uint64_t operands_changed = last.operands ? operands_last_changed() : 0;
  if (operands_changed < last.since) return new_driver ? std::optional(last.since) : std::nullopt;
  const bool new_toolkit = is_first_with(
      [&](const Intent& intent) { return intent.operands.value().toolkit == last.operands.value().toolkit; });
  return new_toolkit && !policy.operands.empty() ? std::optional(operands_changed) : std::nullopt;
}

std::string_view PolicyGuarantees::broken_stage_rule(const Evidence& known, const std::string& name,
                                                     const PolicyWish& policy, const Version& admitted_node,
                                                     const std::string& driver) const {
  const auto began = policy.stages.empty() ? std::nullopt : undisturbed_rollout(policy, driver);
  if (!began || known.horizon.version < *began) return {};
  const std::uint64_t since = *began;
  // A node that goes again, on request, is no second canary.
  const auto first_of_each_node = [&](const std::vector<Passage>& passages) {
    std::set<std::string_view> seen;
    std::vector<Passage> first;
    std::copy_if(passages.begin(), passages.end(), std::back_inserter(first), [&](const Passage& passage) {
      return passage.driver == driver && passage.version >= since && !passage.turned_back &&
             seen.insert(passage.node).second;
    });
    return first;
  };
  const std::vector<Passage> admitted = first_of_each_node(admissions_);
  const auto asks_to_go_again = [&](const Version& node) {
    const bool asks =
        node.label(layout_request_label) != node.previous->label(layout_request_label) ||
        (!node.annotation(request_annotation).empty() && node.previous->annotation(request_annotation).empty());
    return asks && std::any_of(admitted.begin(), admitted.end(), [&](const Passage& admission) {
             return admission.node == node.uid && admission.version < node.number;
           });
  };
  // A canary that has left the cluster or the driver, is skipped or needs a slot again may be replaced by another.
  const Versions& changes = store_.nodes.log;
  const auto lost = std::count_if(changes.begin(), changes.end(), [&](const Version* node) {
    if (node->number <= since || node->born == node->number) return false;
    const bool is_skipped = !node->label(skip_label).empty() && node->previous->label(skip_label).empty();
    return node->gone || is_skipped || asks_to_go_again(*node);
  });
  const auto moved = std::count_if(admitted.begin(), admitted.end(), [&](const Passage& admission) {
    return std::any_of(releases_.begin(), releases_.end(), [&](const Passage& release) {
      return release.node == admission.node && release.version > admission.version &&
             (release.driver != driver || release.turned_back);
    });
  });
  const std::vector<Passage> done = first_of_each_node(releases_);
  // Such a stage may end with fewer nodes than it asks for.
  if (policy.stages.front().even_rack_only) {
    run_.count("work: admissions under a stage with a selector");
    return done.empty() && admitted_node.label("rack") != "even" ? "a stage takes only nodes that its selector matches"
                                                                 : "";
  }
  const Versions& policies = store_.rollout_policies.log;
  auto approvals = std::count_if(policies.begin(), policies.end(), [&](const Version* version) {
    const std::string key = "approved.gpufleet.io/" + driver;
    return version->name == name && version->number > since &&
           version->annotation(key) != version->previous->annotation(key);
  });
  for (const StageWish& stage : policy.stages) {
    if (std::ssize(admitted) <= stage.nodes + lost + moved) break;
    run_.count(&stage == &policy.stages.front() ? "work: admissions after a first stage"
                                                : "work: admissions after a later stage");
    if (since != intents_.back().since) run_.count("work: admissions after a stage of a toolkit");
    if (std::ssize(done) < stage.nodes) return "a stage ends before the next begins";
    if (run_.now() + 1s < done[stage.nodes - 1].time + stage.soak) return "nothing starts during a soak";
    if (stage.manual && --approvals < 0) return "nothing starts before approval";
  }
  return {};
}

}  // namespace gpufleet::sim
