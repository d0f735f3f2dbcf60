#include <fmt/format.h>

#include "rules/fleet/fleet_state.hpp"
#include "rules/model/names.hpp"
#include "rules/upgrade/need.hpp"

namespace gpufleet::rules {

Revisions Fleet::State::revisions_of(const DriverDaemonSet& live) const {
  Revisions owned;
  for (const auto& [name, revision] : revisions) {
    if (revision.daemon_set_uid == live.object->uid) owned.push_back(&revision);
  }
  return owned;
}

Result<DesiredDaemonSet> Fleet::State::wish_of(PoolEntry& pool) {
  if (!pool.wish) {
    pool.wish = render(*pool.spec, pool.key, pool.name, context).map([&](Rendered&& rendered) {
      const TemplateHash hash = template_facts(at(rendered.daemon_set, {"spec", "template"})).hash;
      return DesiredDaemonSet{std::make_shared<const Rendered>(std::move(rendered)), hash,
                              pool.driver->driver.source->uid, pool.driver->spec_hash};
    });
  }
  auto wish = *pool.wish;
  if (wish) wish->roll_back = pool.driver->abandoned == wish->spec_hash;
  return wish;
}

bool Fleet::State::every_node_runs(const PoolEntry& pool) const {
  const auto target = target_of(*pool.live, revisions_of(*pool.live));
  if (!target) return false;
  bool works_somewhere = false;
  for (const auto& [name, node] : nodes) {
    if (node.route.pool != &pool || !node.facts.node->ready || node.facts.node->labels.is_true(label::upgrade_skip))
      continue;
    const PodPtr pod = driver_pod(node.facts.pods, pool.name);
    const bool has_pod = pod && pod->daemon_set == pool.name;
    const bool ready = has_pod && pod->ready;
    if (has_pod && (!target->current.contains(pod->revision_hash) || node.state == UpgradeState::failed)) return false;
    if (!ready && in_flight(node.state)) return false;
    works_somewhere = works_somewhere || ready;
  }
  return works_somewhere;
}

bool Fleet::State::is_orphaned_in_migration(const PoolEntry& pool) const {
  if (settings.mode != Mode::nvidia_driver || !cluster_policy || !pool.live) return false;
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

DaemonSetWrite Fleet::State::plan_write(PoolEntry& pool, std::string& problem) {
  using Action = DaemonSetWrite::Action;
  if (settings.mode == Mode::disabled || (pool.live && pool.live->object->deleting)) return {};
  if (is_orphaned_in_migration(pool)) {
    const bool begun = nodes_with_owner > 0 && summary.conflict.freeze == OwnershipConflict::Freeze::none;
    if (begun) return {.action = Action::orphan};
  }
  if (DaemonSetWrite first = pool.live ? plan_safeguards(*pool.live) : DaemonSetWrite{}; first.action != Action::none)
    return first;
  const DriverEntry* driver = driver_of(pool);
  if (pool.live && driver != nullptr && !spec_problem(*driver).empty()) return {};
  if (pool.spec && pool.routed > 0) {
    const auto wish = wish_of(pool);
    if (!wish) problem = wish.error().message();
    if (wish && !pool.live) problem = foreign_orphan(pool);
    if (!problem.empty()) return {};
    if (!pool.live) return plan_creation(*wish);
    DaemonSetWrite update =
        plan_update(*pool.live, revisions_of(*pool.live), *wish, [&] { return every_node_runs(pool); });
    if (update.action != Action::none) return update;
  }
  if (!pool.live) return {};
  if (!pool.live->selects_on_pool) return plan_selector(*pool.live);
  const bool unused = pool.routed == 0 && !nodes_by_pool_label.of.contains(pool.label) && !pods.of.contains(pool.name);
  return {.action = unused ? Action::remove : Action::none};
}

/// Returns whether its view changed.
bool Fleet::State::plan_pool(PoolEntry& pool) {
  PoolView view{.name = pool.name, .label = pool.label, .app = pool.label, .key = pool.key};
  DaemonSetChange plan{
      .name = pool.name, .write = plan_write(pool, view.problem), .nodes_labelled = pool.unlabelled == 0};
  if (!pool.refusal.empty() && plan.write == pool.refused) {
    view.problem = pool.refusal;
    plan.write = {};
  }
  if (pool.spec) {
    const Driver& driver = pool.driver->driver;
    view.owner = driver.source->kind == nvidia_drivers ? driver.id : "";
    view.deploy_label = deploy_label(*pool.spec);
    plan.driver = driver.id;
    if (pool.routed > 0 && pool.wish && *pool.wish) plan.rendered = (*pool.wish)->rendered;
  }
  if (pool.live) {
    const DriverDaemonSet& live = *pool.live;
    plan.live = live.object;
    view.owner = live.owner;
    view.deploy_label = live.deploy_label;
    view.app = live.app;
    if (!pool.spec) view.key = Platform::from_text(live.annotation(annotation::platform));
    view.daemon_set_uid = live.object->uid;
    view.selects_on_pool = live.selects_on_pool;
    view.being_orphaned = live.object->deleting || is_orphaned_in_migration(pool);
    view.digest_pending = plan.write.changes_digest;
    view.rolled_back = pool.spec && (plan.write.rolls_back || live.abandoned_spec() == pool.driver->spec_hash);
    if (!plan.write.changes_template && !pool.writing) view.target = target_of(live, revisions_of(live));
  }
  if (!pool.plan || *pool.plan != plan) {
    pool.plan = std::make_shared<const DaemonSetChange>(std::move(plan));
    changes.pools.push_back(pool.plan);
  }
  if (pool.view && *pool.view == view) return false;
  pool.view = std::make_shared<const PoolView>(std::move(view));
  return true;
}

bool Fleet::State::plan_pools() {
  // A rollback that an earlier leader began goes on in every pool.
  for (auto& [name, pool] : pools) {
    if (pool.live && pool.driver != nullptr && pool.live->abandoned_spec() == pool.driver->spec_hash) {
      pool.driver->abandoned = pool.driver->spec_hash;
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
