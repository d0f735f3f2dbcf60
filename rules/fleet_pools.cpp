#include <fmt/format.h>

#include "rules/fleet_state.hpp"
#include "rules/names.hpp"
#include "rules/need.hpp"

namespace gpufleet::rules {
namespace {

std::string image_suffix(const Platform& platform, bool with_kernel) {
  return with_kernel && !platform.kernel.empty() ? platform.kernel + "-" + platform.os_tag() : platform.os_tag();
}

}  // namespace

Fleet::State::PoolEntry& Fleet::State::pool_named(const std::string& name) {
  const auto [place, added] = pools.try_emplace(name);
  PoolEntry& pool = place->second;
  if (added) {
    pool.name = name;
    pool.label = pool_label(name);
    pools_by_label[pool.label] = &pool;
    pools_changed = true;
  }
  return pool;
}

/// The system (as in an image's tag) that one of the ClusterPolicy's plain names already stands for, if any.
std::string Fleet::State::first_pool_system(const std::string& name, bool by_kernel) {
  const auto known = pools.find(name);
  const LiveSet* live = known != pools.end() && known->second.live ? &*known->second.live : nullptr;
  if (live != nullptr && !live->note(annotation::platform).empty()) {
    return image_suffix(Platform::from_text(live->note(annotation::platform)), by_kernel);
  }
  // Upstream's DaemonSet serves nodes of any system with the image of one, and orphans outlive their DaemonSet.
  std::string first;
  for (const auto& [node_name, node] : nodes) {
    if (!node.facts.node || !node.platform->known()) continue;
    const PodPtr pod = driver_pod(node.facts.pods, name);
    if (!pod || (pod->daemon_set != name && (!pod->daemon_set.empty() || pod->app != name))) continue;
    std::string tag = image_suffix(*node.platform, by_kernel);
    if ((live != nullptr ? live->facts.image : pod->image).ends_with("-" + tag)) return tag;
    if (first.empty()) first = tag;
  }
  return first;
}

std::string Fleet::State::choose_name(const DriverSpec& spec, const Platform& key) {
  std::string own = daemon_set_name(spec, key);
  const std::string plain = first_pool_name(spec, key);
  const auto existing = pools.find(own);
  if (plain.empty() || (existing != pools.end() && existing->second.live) || seats.of.contains(pool_label(own)))
    return own;
  std::string& system = first_pool_systems[plain];
  if (system.empty()) system = first_pool_system(plain, !key.kernel.empty());
  if (system.empty()) system = image_suffix(key, true);
  return system == image_suffix(key, true) ? plain : own;
}

Result<Fleet::State::PoolEntry*> Fleet::State::pool_for(DriverEntry& driver, const Platform& platform,
                                                        bool vgpu_manager) {
  const auto [place, added] = driver.pools.try_emplace({&platform, vgpu_manager}, nullptr);
  if (!added) return place->second;
  const auto& spec = vgpu_manager ? driver.driver.vgpu_manager : driver.driver.spec;
  if (!spec) return place->second = failure(spec.error());
  if (!*spec) return place->second;
  const auto key = pool_key(**spec, platform, context);
  if (!key) return place->second = failure(key.error());
  PoolEntry& pool = pool_named(choose_name(**spec, *key));
  pool.driver = &driver;
  pool.spec = *spec;
  pool.key = *key;
  pools_changed = true;
  return place->second = &pool;
}

Revisions Fleet::State::revisions_of(const LiveSet& live) const {
  Revisions owned;
  for (const auto& [name, revision] : revisions) {
    if (revision.daemon_set_uid == live.object->uid) owned.push_back(&revision);
  }
  return owned;
}

Result<PoolWish> Fleet::State::wish_of(PoolEntry& pool) {
  if (!pool.wish) {
    pool.wish = render(*pool.spec, pool.key, pool.name, context).map([&](Rendered&& rendered) {
      const std::string identity = template_facts(at(rendered.daemon_set, {"spec", "template"})).identity;
      return PoolWish{std::make_shared<const Rendered>(std::move(rendered)), identity, pool.driver->driver.source->uid,
                      pool.driver->revision};
    });
  }
  auto wish = *pool.wish;
  if (wish) wish->roll_back = pool.driver->abandoned == wish->revision;
  return wish;
}

bool Fleet::State::every_node_runs(const PoolEntry& pool) const {
  const auto target = target_of(*pool.live, revisions_of(*pool.live));
  return target && std::all_of(nodes.begin(), nodes.end(), [&](const auto& entry) {
           const NodeEntry& node = entry.second;
           if (node.route.pool != &pool || !node.facts.node->ready ||
               node.facts.node->labels.is_true(label::upgrade_skip))
             return true;
           const PodPtr pod = driver_pod(node.facts.pods, pool.name);
           if (!pod || pod->daemon_set != pool.name) return !in_flight(node.state);
           return target->current.contains(pod->revision) && node.state != UpgradeState::failed &&
                  (pod->ready || !in_flight(node.state));
         });
}

bool Fleet::State::is_orphaned_in_migration(const PoolEntry& pool) const {
  if (settings.mode != Mode::nvidia_drivers || !cluster_policy || !pool.live) return false;
  if (pool.live->controller_uid != cluster_policy->uid) return false;
  // Upstream's precompiled DaemonSets share a selector, so one would adopt and delete the orphans of another.
  // Their nodes move as they would between any two pools.
  return std::none_of(pools.begin(), pools.end(), [&](const auto& other) {
    return &other.second != &pool && other.second.live && other.second.live->app == pool.live->app;
  });
}

std::string Fleet::State::foreign_orphan(const PoolEntry& pool) const {
  const auto& counted = orphans.of;
  for (auto orphan = counted.lower_bound(std::pair(pool.label, std::string()));
       orphan != counted.end() && orphan->first.first == pool.label; ++orphan) {
    if (orphan->first.second != pool.label) {
      return fmt::format(
          "DaemonSet {} is not created yet: it would adopt and delete a driver pod on a node of another pool",
          pool.name);
    }
  }
  return "";
}

PoolWrite Fleet::State::plan_write(PoolEntry& pool, std::string& problem) {
  using Action = PoolWrite::Action;
  if (settings.mode == Mode::disabled || (pool.live && pool.live->object->deleting)) return {};
  if (is_orphaned_in_migration(pool)) {
    const bool begun = nodes_with_owner > 0 && summary.verdict.freeze == Verdict::Freeze::none;
    if (begun) return {.action = Action::orphan};
  }
  if (PoolWrite first = pool.live ? plan_safeguards(*pool.live) : PoolWrite{}; first.action != Action::none)
    return first;
  const DriverEntry* driver = driver_of(pool);
  if (pool.live && driver != nullptr && !spec_problem(*driver).empty()) return {};
  if (pool.spec && pool.routed > 0) {
    const auto wish = wish_of(pool);
    if (!wish) problem = wish.error();
    if (wish && !pool.live) problem = foreign_orphan(pool);
    if (!problem.empty()) return {};
    if (!pool.live) return plan_creation(*wish);
    PoolWrite update = plan_update(*pool.live, revisions_of(*pool.live), *wish, [&] { return every_node_runs(pool); });
    if (update.action != Action::none) return update;
  }
  if (!pool.live) return {};
  if (!pool.live->selects_on_pool) return plan_selector(*pool.live);
  const bool unused = pool.routed == 0 && !seats.of.contains(pool.label) && !pods.of.contains(pool.name);
  return {.action = unused ? Action::remove : Action::none};
}

/// Returns whether its view changed.
bool Fleet::State::plan_pool(PoolEntry& pool) {
  PoolView view{.name = pool.name, .label = pool.label, .app = pool.label, .key = pool.key};
  PoolPlan plan{.name = pool.name, .write = plan_write(pool, view.problem), .nodes_labelled = pool.unlabelled == 0};
  if (!pool.refusal.empty() && plan.write == pool.refused) {
    view.problem = pool.refusal;
    plan.write = {};
  }
  if (pool.spec) {
    const Driver& driver = pool.driver->driver;
    view.owner = driver.source->kind == Kind::nvidia_driver ? driver.id : "";
    view.deploy_label = deploy_label(*pool.spec);
    plan.driver = driver.id;
    if (pool.routed > 0 && pool.wish && *pool.wish) plan.rendered = (*pool.wish)->rendered;
  }
  if (pool.live) {
    const LiveSet& live = *pool.live;
    plan.live = live.object;
    view.owner = live.owner;
    view.deploy_label = live.deploy_label;
    view.app = live.app;
    if (!pool.spec) view.key = Platform::from_text(live.note(annotation::platform));
    view.daemon_set_uid = live.object->uid;
    view.selects_on_pool = live.selects_on_pool;
    view.being_orphaned = live.object->deleting || is_orphaned_in_migration(pool);
    if (!plan.write.changes_template && !pool.writing) view.target = target_of(live, revisions_of(live));
  }
  if (!pool.plan || *pool.plan != plan) {
    pool.plan = std::make_shared<const PoolPlan>(std::move(plan));
    changes.pools.push_back(pool.plan);
  }
  if (pool.view && *pool.view == view) return false;
  pool.view = std::make_shared<const PoolView>(std::move(view));
  return true;
}

bool Fleet::State::plan_pools() {
  // A rollback that an earlier leader began goes on in every pool.
  for (auto& [name, pool] : pools) {
    if (pool.live && pool.driver != nullptr && pool.live->note(annotation::rolled_back) == pool.driver->revision) {
      pool.driver->abandoned = pool.driver->revision;
    }
  }
  bool changed = false;
  for (auto& [name, pool] : pools) changed |= plan_pool(pool);
  return changed;
}

void Fleet::State::drop_unused_pools() {
  std::erase_if(pools, [&](const auto& entry) {
    const PoolEntry& pool = entry.second;
    if (pool.live || pool.routed > 0 || pool.unlabelled > 0) return false;
    if (pool.driver != nullptr) {
      std::erase_if(pool.driver->pools, [&](const auto& known) { return known.second && *known.second == &pool; });
    }
    pools_by_label.erase(pool.label);
    changes.pools_gone.push_back(pool.name);
    return true;
  });
}

}  // namespace gpufleet::rules
