#include <fmt/format.h>

#include "base/fingerprint.hpp"
#include "rules/fleet/fleet_state.hpp"
#include "rules/model/names.hpp"
#include "rules/rollout/limits.hpp"

namespace gpufleet::rules {
namespace {

bool is_older(const Object& a, const Object& b) {
  const auto age = [](const Object& object) {
    return std::pair(text_at(object.body, {"metadata", "creationTimestamp"}), object.name);
  };
  return age(a) < age(b);
}

SpecHash spec_hash_of(const Driver& driver) {
  std::string specs;
  for (const auto& spec : {*driver.spec, *driver.vgpu_manager}) specs += spec ? spec_fingerprint(*spec) : "";
  return SpecHash(fingerprint(specs));
}

void conclude(DriverFindings& plan, StatusState state, StatusReason reason, std::string message) {
  plan.state = state;
  plan.reason = reason;
  plan.message = std::move(message);
}

constexpr const char* how_to_remove_drivers =
    "spec.driver.enabled is false, so gpufleet manages no driver. Running drivers stay: to remove them, drain their "
    "nodes and delete the driver DaemonSets";

}  // namespace

void Fleet::State::read_drivers() {
  cluster_policy = nullptr;
  for (const auto& [key, source] : sources) {
    if (key.first != cluster_policies || source->deleting) continue;
    if (!cluster_policy || is_older(*source, *cluster_policy)) cluster_policy = source;
  }
  const ClusterSettings now = cluster_policy ? read_cluster_settings(*cluster_policy) : ClusterSettings{};
  const bool same_settings = std::exchange(settings, now) == now;
  claims_changed |= !same_settings;

  auto earlier = std::exchange(drivers, {});
  // An unchanged driver keeps its very spec, so that its pools are not rendered again.
  const auto read = [&](const ObjectPtr& source) {
    const auto before = earlier.find(source->name);
    if (!same_settings || before == earlier.end() || differs_in_spec(*before->second.driver.source, *source))
      return read_nvidia_driver(source, settings);
    Driver driver = before->second.driver;
    driver.source = source;
    return driver;
  };
  const auto add = [&](Driver driver, bool active) -> DriverEntry& {
    DriverEntry& entry = drivers[driver.id];
    const auto before = earlier.find(driver.id);
    if (before != earlier.end() && before->second.driver.source->uid == driver.source->uid &&
        before->second.active == active) {
      entry = std::move(before->second);
      entry.pools.clear();
    }
    // While a spec cannot be read, the rollout of the last one is still the current one.
    if (driver.spec && driver.vgpu_manager && (driver.spec != entry.driver.spec || !*driver.spec))
      entry.spec_hash = spec_hash_of(driver);
    if (entry.abandoned != entry.spec_hash) entry.abandoned = {};
    entry.driver = std::move(driver);
    entry.active = active;
    return entry;
  };
  if (cluster_policy) add(read_cluster_policy_driver(cluster_policy), settings.mode == Mode::cluster_policy);
  claimants.clear();
  std::vector<const Driver*> claiming;
  for (const auto& [key, source] : sources) {
    if (key.first != nvidia_drivers || source->deleting) continue;
    DriverEntry& entry = add(read(source), settings.mode == Mode::nvidia_driver);
    if (!entry.active) continue;
    claimants.push_back(&entry);
    claiming.push_back(&entry.driver);
  }
  if (Ownership rules(claiming); !rules.same_rules(ownership)) {
    ownership = std::move(rules);
    claims_changed = conflict_changed = true;
  }

  for (auto& [name, pool] : pools) {
    pool.driver = nullptr;
    pool.spec = nullptr;
  }
  first_pool_systems.clear();
  routes_changed = pools_changed = true;
}

Fleet::State::DriverEntry* Fleet::State::active_driver(std::string_view id) {
  const auto found = drivers.find(id);
  return found != drivers.end() && found->second.active ? &found->second : nullptr;
}

Fleet::State::DriverEntry* Fleet::State::driver_of(const PoolEntry& pool) {
  if (pool.driver != nullptr || !pool.live) return pool.driver;
  DriverEntry* entry = active_driver(pool.live->of_cluster_policy ? cluster_policy_driver : pool.live->owner);
  return entry != nullptr && entry->driver.source->uid == pool.live->controller_uid ? entry : nullptr;
}

std::string Fleet::State::spec_problem(const DriverEntry& entry) const {
  const Driver& driver = entry.driver;
  // This goes on every queued node, so it leaves out the conflicting node's name, which may change.
  if (summary.conflict.involved.contains(driver.id))
    return fmt::format("waiting for a conflict to end: the status of NVIDIADriver {} has its cause", driver.id);
  if (driver.selector_problem) return driver.selector_problem->message();
  if (!driver.spec) return driver.spec.error().message();
  if (!driver.vgpu_manager) return driver.vgpu_manager.error().message();
  return driver.policy ? "" : driver.policy.error().message();
}

bool Fleet::State::refresh_driver_views() {
  std::vector<ObjectPtr> all_policies;
  for (const auto& [name, policy] : policies) all_policies.push_back(policy);
  std::set<std::pair<const DriverEntry*, SpecHash>> returned;
  for (const auto& [name, pool] : pools) {
    const SpecHash abandoned = pool.live ? pool.live->abandoned_spec() : SpecHash();
    if (!abandoned.empty()) returned.emplace(pool.driver, abandoned);
    if (pool.plan && pool.plan->write.rolls_back) returned.emplace(pool.driver, pool.driver->abandoned);
  }

  bool changed = false;
  for (auto& [id, entry] : drivers) {
    if (!entry.active) continue;
    const Driver& driver = entry.driver;
    DriverView view{.id = id, .uid = driver.source->uid, .generation = driver.source->generation};
    view.spec_hash = entry.spec_hash;
    if (driver.spec && *driver.spec) view.version = driver_version(**driver.spec);
    // A policy that cannot be read holds the driver. Until it is mended, the nodes keep their states.
    view.policy = driver.policy.value_or(entry.view ? entry.view->policy : UpgradePolicy{.auto_upgrade = true});
    view.hold = spec_problem(entry);
    view.limits = rollout_limits(all_policies, id);
    view.rolled_back = returned.contains({&entry, view.spec_hash});
    if (entry.view && *entry.view == view) continue;
    entry.view = std::make_shared<const DriverView>(std::move(view));
    changed = true;
  }
  return changed;
}

void Fleet::State::plan_cluster_policy(DriverFindings& plan) {
  if (settings.mode == Mode::disabled)
    return conclude(plan, StatusState::ready, StatusReason::reconciled, how_to_remove_drivers);
  if (!summary.conflict.message.empty())
    return conclude(plan, StatusState::not_ready, StatusReason::reconcile_failed, summary.conflict.message);
  if (summary.gpu_nodes == 0 && !plan.state) {
    return summary.has_feature_labels
               ? conclude(plan, StatusState::ready, StatusReason::no_gpu_nodes, "no node has an NVIDIA GPU")
               : conclude(plan, StatusState::ready, StatusReason::nfd_labels_missing,
                          "no node has the labels of Node Feature Discovery");
  }
  if (settings.mode == Mode::cluster_policy) return;

  std::vector<std::string_view> unready;
  for (const DriverEntry* entry : claimants) {
    plan.undecided |= !entry->ready.has_value();
    if (entry->ready == false) unready.emplace_back(entry->driver.id);
  }
  if (!unready.empty()) {
    return conclude(plan, StatusState::not_ready, StatusReason::operand_not_ready,
                    fmt::format("NVIDIADrivers not ready: {}", fmt::join(unready, ", ")));
  }
  conclude(plan, StatusState::ready, StatusReason::reconciled,
           summary.unowned_nodes == 0
               ? "every NVIDIADriver is ready"
               : fmt::format("no NVIDIADriver matches {} of the GPU nodes; any driver on them stays",
                             summary.unowned_nodes));
}

DriverFindings Fleet::State::plan_driver(const ObjectPtr& source) {
  DriverFindings plan{.source = source};
  const bool is_policy = source->kind == cluster_policies;
  if (is_policy && source->uid != cluster_policy->uid) {
    conclude(plan, StatusState::ignored, StatusReason::reconciled,
             fmt::format("the older ClusterPolicy {} is in force", cluster_policy->name));
    return plan;
  }
  const DriverEntry& entry = drivers.at(is_policy ? cluster_policy_driver : source->name);
  plan.view = entry.view;
  for (const Error& warning : entry.driver.warnings) {
    if (entry.active) plan.warnings.push_back(warning.message());
  }
  if (entry.driver.has_node_affinity)
    plan.warnings.emplace_back("spec.nodeAffinity: has no effect; use spec.nodeSelector");
  if (entry.active) {
    plan.waiting = entry.waiting;
    const auto conflict = summary.conflict.involved.find(entry.driver.id);
    const std::string& problem = entry.view->hold.empty() ? entry.pool_problem : entry.view->hold;
    if (conflict != summary.conflict.involved.end()) {
      conclude(plan, StatusState::not_ready, StatusReason::conflicting_node_selector, conflict->second);
    } else if (!problem.empty()) {
      conclude(plan, StatusState::not_ready, StatusReason::reconcile_failed, problem);
    }
  } else if (!is_policy) {
    conclude(plan, StatusState::disabled, StatusReason::reconciled,
             settings.mode == Mode::disabled
                 ? fmt::format("in ClusterPolicy {}, {}", cluster_policy->name, how_to_remove_drivers)
                 : fmt::format("ClusterPolicy {} does not set spec.driver.useNvidiaDriverCRD", cluster_policy->name));
  }
  if (is_policy) plan_cluster_policy(plan);
  return plan;
}

void Fleet::State::plan_drivers() {
  for (auto& [id, entry] : drivers) entry.waiting = entry.pool_problem = "";
  for (const auto& [name, pool] : pools) {
    if (pool.driver == nullptr || pool.routed == 0) continue;
    if (pool.driver->pool_problem.empty()) pool.driver->pool_problem = pool.view->problem;
    if (pool.view->target) continue;
    pool.driver->waiting =
        fmt::format("waiting for DaemonSet {}{}", name,
                    pool.view->digest_pending ? ", which changes only when no node is restarting in place" : "");
  }
  auto earlier = std::exchange(plans, {});
  for (const auto& [key, source] : sources) {
    if (source->deleting) continue;
    const DriverFindings& plan = plans[source->uid] = plan_driver(source);
    const auto before = earlier.extract(source->uid);
    if (!before || before.mapped() != plan) changes.drivers.push_back(plan);
  }
  for (const auto& [uid, plan] : earlier) changes.drivers_gone.push_back(uid);
}

}  // namespace gpufleet::rules
