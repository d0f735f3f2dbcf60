#include "tests/sim/driver_guarantees.hpp"

#include <algorithm>

#include "lab/placement/placement.hpp"
#include "tests/sim/views.hpp"

namespace gpufleet::sim {
namespace {

std::string_view driver_of(const Version& pod) {
  for (const char* key : {owner_label, upstream_owner_label}) {
    if (const auto owner = view_at(pod.spec(), {"nodeSelector", key}); !owner.empty()) return owner;
  }
  return legacy_driver;
}

/// By all that the user's edits change, which leaves out the gate and the node selector.
bool have_same_template(const Version& one, const Version& other) {
  return image_of(one) == image_of(other) && digest_of(one) == digest_of(other) &&
         one.label("cosmetic") == other.label("cosmetic") && tolerates_dedicated(one) == tolerates_dedicated(other);
}

/// Whether the node had named this driver by then. A pod can become ready and be lost while no controller watches.
bool was_recorded(const Version& loaded, const Version& node, std::uint64_t by) {
  for (const Version* version = &node; version != nullptr && version->uid == node.uid; version = version->previous) {
    if (version->number <= by && records_as_loaded(*version, loaded)) return true;
    if (version->number < loaded.born || version->number == version->born) break;
  }
  return false;
}

/// Of the gated pod that the controller made this one in place of, or else of this one.
std::uint64_t birth_of_gated(const Store& store, const Version& pod) {
  for (const Version* other : store.pods.as_of(pod.born)) {
    if (other->node.empty() && other->owner_uid == pod.owner_uid && destination_of(*other) == pod.node)
      return other->born;
  }
  return pod.born;
}

}  // namespace

DriverGuarantees::DriverGuarantees(Run& run, Store& store, const ApiServer& server, const User& user,
                                   const Kubelets& kubelets)
    : run_(run), store_(store), server_(server), user_(user), kubelets_(kubelets) {
  store.observers.emplace_back([this](const Version& change) {
    if (change.table == &store_.pods) {
      on_pod(change);
    } else if (change.table == &store_.daemon_sets) {
      const bool rewritten = change.born == change.number ||
                             change.annotation(template_generation) != change.previous->annotation(template_generation);
      if (rewritten && server_.caller() != nullptr) decided_[change.uid] = {server_.caller()->horizon, change.number};
    } else if (change.table != &store_.nodes) {
      return;
    } else if (user_.acting()) {
      edited_[change.uid] = change.number;
    }
    check_doomed_pods();
  });
}

void DriverGuarantees::on_pod(const Version& pod) {
  if (!is_driver_pod(pod)) return;
  const Caller* caller = server_.caller();
  const bool is_new = pod.born == pod.number;
  if (caller != nullptr && !pod.gone && !pod.deleting) {
    decided_[pod.uid] = {caller->horizon, pod.number};
    run_.count(is_new ? "work: driver pods made by the controller" : "work: gates lifted");
  }
  if (is_new && decided_.contains(pod.owner_uid)) inherited_[pod.uid] = decided_.at(pod.owner_uid);
  if (pod.node.empty()) return;
  if (is_new || pod.previous->node.empty()) return check_start(pod);
  const bool removed = (pod.deleting || pod.gone) && !pod.previous->deleting;
  if (removed && caller != nullptr) check_removal(*pod.previous);
}

/// Most driver pods are removed by Kubernetes, so the blame is laid on the change that makes it do so.
void DriverGuarantees::check_doomed_pods() {
  for (const Version* pod : store_.pods.live) {
    if (pod->node.empty() || pod->deleting || !is_driver_pod(*pod)) continue;
    if (!is_doomed(*pod)) {
      doomed_.erase(pod->uid);
    } else if (doomed_.insert(pod->uid).second) {
      check_removal(*pod);
    }
  }
}

bool DriverGuarantees::is_doomed(const Version& pod) const {
  const Version* node = store_.nodes.find(pod.node);
  if (node == nullptr) return false;
  if (!placement::may_stay(pod.spec(), taints_of(*node))) return true;
  const Versions& sets = store_.daemon_sets.live;
  const auto rejects = [&](const Version* set) { return !set->deleting && !keeps_on(*set, *node); };
  if (pod.owner_uid.empty()) {
    return std::any_of(sets.begin(), sets.end(),
                       [&](const Version* set) { return selects_dependent(*set, pod) && rejects(set); });
  }
  const auto displaces = [&](const Version* other) {
    // A pulling pod has the same owner, but the DaemonSet does not select it.
    return other != &pod && is_driver_pod(*other) && other->owner_uid == pod.owner_uid && other->node == pod.node &&
           !other->deleting && !other->failed && is_kept_before(other, &pod);
  };
  const Version* owner = store_.daemon_sets.with_uid(pod.owner_uid);
  return owner == nullptr || rejects(owner) || std::any_of(store_.pods.live.begin(), store_.pods.live.end(), displaces);
}

bool DriverGuarantees::cannot_start(const Evidence& known, const Version& node, std::string_view pool) const {
  const Version* set = store_.daemon_sets.find(pool, operator_namespace);
  return set != nullptr && known.always(node, [&](const Version& seen) {
    return seen.deleting ||
           known.always(*set, [&](const Version& wanted) { return !may_enter_when_admitted(wanted, seen); });
  });
}

void DriverGuarantees::check_removal(const Version& pod) {
  const Version* node = store_.nodes.find(pod.node);
  const Caller* caller = server_.caller();
  const bool collected = caller == nullptr && !pod.owner_uid.empty() &&
                         store_.daemon_sets.with_uid(pod.owner_uid) == nullptr;  // with its deleted driver
  if (node == nullptr || user_.acting() || collected || pod.born < node->born) return;
  const Evidence known(store_, user_.intents(), caller != nullptr ? caller->horizon : Horizon{store_.version()});
  if (in_flight(*node)) taken_.insert(pod.uid);
  const bool outgrown = known.ever(*node, [&](const Version& version) { return !fits(pod, version); });
  if (outgrown || !known.always(pod, std::mem_fn(&Version::ready))) return;

  const std::string detail = fmt::format("{} from {}", pod.name, node->name);
  if (cannot_start(known, *node, node->label(pool_label))) {
    run_.violate("no driver is removed where the wanted one cannot start", detail);
  }
  // A template cannot allow for a taint that its writer has yet to hear of.
  const Version* owner = store_.daemon_sets.with_uid(pod.owner_uid);
  const bool newly_tainted = owner != nullptr && !may_stay(*owner, *node) &&
                             known.ever(*node, [&](const Version& version) { return may_stay(*owner, version); });
  // Nor can a selector allow for a label that the user has just removed.
  const auto edit = edited_.find(node->uid);
  const bool newly_relabelled = owner != nullptr && owner->number == store_.version() && edit != edited_.end() &&
                                edit->second > known.horizon.version &&
                                known.ever(*node, [&](const Version& version) { return keeps_on(*owner, version); });
  if (!in_flight(*node) && !newly_tainted && !newly_relabelled)
    run_.violate("no driver is taken off a node without a slot", detail);
}

void DriverGuarantees::check_start(const Version& pod) {
  const Version* node = store_.nodes.find(pod.node);
  const Version* loaded = node == nullptr ? nullptr : kubelets_.loaded_on(*node);
  const auto& decisions = decided_.contains(pod.uid) ? decided_ : inherited_;
  // With no decision, the template is still the one that upstream left.
  if (loaded == nullptr || !decisions.contains(pod.uid)) return;
  const Decision& decision = decisions.at(pod.uid);
  // A node's actor knows its own writes at once, but a DaemonSet's goes by the watch.
  const std::uint64_t known_at = decided_.contains(pod.uid) ? decision.written_at : decision.horizon.version;
  if (!have_same_template(pod, *loaded) && !was_recorded(*loaded, *node, known_at))
    return run_.count("work: drivers that came and went unseen");
  const Evidence known(store_, user_.intents(), decision.horizon);
  const auto is_automatic = [&](const Intent& intent) {
    const std::array wishes{intent.driver(driver_of(*loaded)), intent.driver(driver_of(pod))};
    return std::all_of(wishes.begin(), wishes.end(), [](auto* wish) { return wish == nullptr || wish->auto_upgrade; });
  };
  // Without autoUpgrade, whoever deletes a driver pod asks for the newest, whatever runs there.
  const bool seen_in_flight = taken_.contains(loaded->uid) && known.always(*node, in_flight);
  if (!known.always(is_automatic) && !seen_in_flight) return;

  // The controller cannot look at the node later than it hears of the gated pod, so a younger workload may escape it.
  const std::uint64_t gated_at = in_flight(*node) ? birth_of_gated(store_, pod) : pod.born;
  Versions workloads = gpu_workloads_on(store_, pod.node);
  std::erase_if(workloads, [&](const Version* workload) { return workload->born > gated_at; });
  if (!workloads.empty()) {
    const std::string detail = fmt::format("{} under {}", pod.name, workloads.front()->name);
    if (digest_of(pod) != digest_of(*loaded)) run_.violate("no other digest starts under a GPU workload", detail);
    if (is_precompiled(pod) && taken_.contains(loaded->uid) && in_flight(*node) && !have_same_template(pod, *loaded)) {
      run_.violate("no precompiled driver restarts under a GPU workload", detail);
    }
    run_.count("work: drivers restarted under a GPU workload");
  }
  const bool busy = !std::all_of(workloads.begin(), workloads.end(), std::mem_fn(&Version::deleting));
  if (known.always(is_automatic)) check_template(known, pod, *loaded, busy);
}

void DriverGuarantees::check_template(const Evidence& known, const Version& pod, const Version& loaded, bool busy) {
  // The template of a node that changes DaemonSets is gone, or another driver's. One that was admitted has given its
  // own up.
  if (pod.owner_uid != loaded.owner_uid || taken_.contains(loaded.uid) || have_same_template(pod, loaded)) return;
  const Version& node = *store_.nodes.find(pod.node);
  const auto lost_it = [&](const Version& seen) {
    return seen.label(pool_label).empty() || !placement::may_stay(loaded.spec(), taints_of(seen));
  };
  if (Evidence(store_, user_.intents(), {loaded.number}).ever(node, lost_it)) return;
  const std::uint64_t since = decided_.contains(pod.uid) ? known.horizon.version : pod.born;
  if (Evidence(store_, user_.intents(), {since}).ever(node, in_flight)) return;
  // Any other node may be upgraded by hand.
  if (busy || known.always([&](const Intent& intent) {
        return intent.driver(driver_of(pod)) != nullptr && intent.is_covered(driver_of(pod));
      })) {
    run_.violate("a node that is not admitted keeps its template",
                 fmt::format("{} follows {} on {}", pod.name, loaded.name, pod.node));
  }
}

}  // namespace gpufleet::sim
