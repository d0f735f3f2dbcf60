#include "rules/fleet/fleet.hpp"

#include <fmt/format.h>

#include "rules/fleet/fleet_state.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

template <class Map, class Key>
void store(Map& map, const Key& key, const ObjectPtr& object, bool gone) {
  if (gone) {
    map.erase(key);
  } else {
    map.insert_or_assign(key, object);
  }
}

std::string runtime_among(const std::map<std::string, std::int64_t, std::less<>>& runtimes) {
  return runtimes.empty() || runtimes.contains("containerd") ? "containerd" : runtimes.begin()->first;
}

}  // namespace

void Fleet::State::count_presence(const NodeEntry& node, int sign) {
  if (node.facts.node && !node.pool_label.empty()) pools_changed |= nodes_by_pool_label.add(node.pool_label, sign);
  if (node.facts.node && (node.has_gpu_feature || node.was_gpu) && !node.facts.node->runtime.empty()) {
    runtimes.add(node.facts.node->runtime, sign);
  }
  for (const auto& pod : node.facts.pods) {
    if (pod->role != Pod::Role::driver) continue;
    pools_changed |= pod->daemon_set.empty() ? !pod->deleting && orphans.add({pod->app, node.pool_label}, sign)
                                             : pods.add(pod->daemon_set, sign);
  }
}

void Fleet::State::apply(const NodePtr& node, bool gone) {
  NodeEntry& entry = nodes[node->name];
  changed_nodes.insert(node->name);
  const NodePtr before = entry.facts.node;
  if (gone && (!before || before->uid != node->uid)) return;
  count_presence(entry, -1);
  if (before && (gone || before->uid != node->uid)) {
    if (entry.tracked) changes.nodes_gone.push_back(before);
    retally(entry, {});
    conflict_changed |= ownership.note(node->name, {});
    entry = NodeEntry{.facts = {.pods = std::move(entry.facts.pods)}};
  }
  if (!gone) {
    entry.facts.node = node;
    read_node(entry);
  }
  count_presence(entry, +1);
  entry.changed = true;
}

void Fleet::State::apply(const PodPtr& pod, bool gone) {
  if (pod->node.empty()) return;
  NodeEntry& entry = nodes[pod->node];
  count_presence(entry, -1);
  std::erase_if(entry.facts.pods, [&](const PodPtr& known) { return known->uid == pod->uid; });
  if (!gone) entry.facts.pods.push_back(pod);
  count_presence(entry, +1);
  entry.changed = true;
  changed_nodes.insert(pod->node);
}

void Fleet::State::apply_daemon_set(const ObjectPtr& object, bool gone) {
  validators_changed |= validators.erase(object->name) > 0;
  if (!gone && ValidatorSet::is_one(*object)) {
    validators.emplace(object->name, ValidatorSet(*object));
    validators_changed = true;
  }
  const bool managed = !gone && DriverDaemonSet::is_managed(*object);
  if (!managed && !pools.contains(object->name)) return;
  PoolEntry& pool = pool_named(object->name);
  const auto identity = [&] {
    if (!pool.live) return std::string();
    const DriverDaemonSet& live = *pool.live;
    return fmt::format("{} {} {} {}", live.object->uid, live.controller_uid, live.object->deleting,
                       live.selects_on_pool);
  };
  const auto before = identity();
  pool.live = managed ? std::optional<DriverDaemonSet>(object) : std::nullopt;
  routes_changed |= identity() != before;
  pools_changed = true;
}

void Fleet::State::apply_driver(const ObjectPtr& object, bool gone) {
  const auto key = std::pair(object->kind, object->name);
  const auto known = sources.find(key);
  drivers_changed |= gone || known == sources.end() || differs_in_spec(*known->second, *object);
  store(sources, key, object, gone);
  plans_changed = true;
}

void Fleet::State::apply(const ObjectPtr& object, bool gone) {
  const kube::Resource& kind = object->kind;
  if (kind == nvidia_drivers || kind == cluster_policies) return apply_driver(object, gone);
  if (kind == kube::daemon_sets) return apply_daemon_set(object, gone);
  if (kind == rules::rollout_policies) {
    store(policies, object->name, object, gone);
    changes.rollout_policies = views_changed = true;
  } else if (kind == kube::controller_revisions) {
    revisions.erase(object->name);
    if (!gone) revisions.emplace(object->name, ControllerRevision(*object));
    pools_changed = true;
  } else if (kind == kube::cluster_versions || kind == kube::image_streams || kind == kube::config_maps ||
             kind == kube::secrets || kind == kube::proxies) {
    drivers_changed |= kind == kube::cluster_versions || kind == kube::image_streams;
    store(context.objects, std::pair(kind, object->name), object, gone);
    forget_renderings();
  }
}

void Fleet::State::forget_renderings() {
  for (auto& [name, pool] : pools) pool.wish.reset();
  pools_changed = true;
}

Fleet::State::NodeList Fleet::State::nodes_to_visit(bool all) {
  NodeList list;
  const auto visit = [&](NodeEntry& entry) {
    if (entry.facts.node) list.push_back(&entry);
  };
  if (all) {
    for (auto& [name, entry] : nodes) visit(entry);
  } else {
    for (const auto& name : changed_nodes) visit(nodes.at(name));
  }
  return list;
}

FleetChanges Fleet::State::resolve() {
  ++epoch;
  const std::string runtime = runtime_among(runtimes.of);
  if (std::exchange(context.runtime, runtime) != runtime) forget_renderings();
  if (drivers_changed) read_drivers();

  for (NodeEntry* node : nodes_to_visit(claims_changed)) conflict_changed |= classify(*node);
  if (conflict_changed) {
    OwnershipConflict conflict = ownership.conflict();
    // Its messages name a node, and so may change with every node event. That must not cost a pass over all nodes.
    routes_changed |= conflict.freeze != summary.conflict.freeze;
    pools_changed |= conflict != summary.conflict;
    summary.conflict = std::move(conflict);
  }

  const bool reroute = routes_changed || claims_changed;
  for (NodeEntry* node : nodes_to_visit(reroute)) {
    node->route = route(*node);
    retally(*node, tally_of(*node));
  }

  bool reassign = reroute || validators_changed;
  if (pools_changed) reassign |= plan_pools();
  if (pools_changed || views_changed) reassign |= refresh_driver_views();
  for (NodeEntry* node : nodes_to_visit(reassign)) assign(*node);
  if (pools_changed) drop_unused_pools();

  const FleetSummary before = summary;
  summary.mode = settings.mode;
  summary.conflicting_nodes = static_cast<std::int64_t>(ownership.conflicting_nodes());
  summary.has_feature_labels = nodes_with_features > 0;
  if (plans_changed || pools_changed || views_changed || summary != before) plan_drivers();

  for (const auto& name : std::exchange(changed_nodes, {})) {
    const NodeFacts& facts = nodes.at(name).facts;
    if (!facts.node && facts.pods.empty()) nodes.erase(name);
  }
  drivers_changed = claims_changed = conflict_changed = routes_changed = pools_changed = false;
  views_changed = validators_changed = plans_changed = false;
  return std::exchange(changes, {});
}

Fleet::Fleet(std::string operator_namespace, std::string manager_image) : state_(std::make_unique<State>()) {
  state_->context.operator_namespace = std::move(operator_namespace);
  state_->context.manager_image = std::move(manager_image);
}

Fleet::~Fleet() = default;

void Fleet::apply(const Update& update) {
  std::visit([&](const auto& object) { state_->apply(object, update.gone); }, update.object);
}

FleetChanges Fleet::resolve() {
  return state_->resolve();
}

void Fleet::roll_back(const std::string& driver, const SpecHash& spec_hash) {
  if (State::DriverEntry* entry = state_->active_driver(driver)) {
    state_->pools_changed |= std::exchange(entry->abandoned, spec_hash) != spec_hash;
  }
}

void Fleet::set_writing(const std::string& pool, bool writing) {
  if (const auto found = state_->pools.find(pool); found != state_->pools.end()) {
    state_->pools_changed |= std::exchange(found->second.writing, writing) != writing;
  }
}

void Fleet::set_refusal(const std::string& pool, const DaemonSetWrite& write, const std::string& cause) {
  if (const auto found = state_->pools.find(pool); found != state_->pools.end()) {
    found->second.refused = write;
    found->second.refusal = cause;
    state_->pools_changed = true;
  }
}

void Fleet::set_driver_ready(const std::string& uid, bool ready) {
  for (auto& [id, entry] : state_->drivers) {
    if (entry.driver.source->uid == uid) entry.ready = ready;
  }
  state_->plans_changed = true;
}

const FleetSummary& Fleet::summary() const {
  return state_->summary;
}

std::vector<DriverViewPtr> Fleet::drivers() const {
  std::vector<DriverViewPtr> views;
  for (const auto& [id, entry] : state_->drivers) {
    if (entry.view) views.push_back(entry.view);
  }
  return views;
}

std::vector<ObjectPtr> Fleet::rollout_policies() const {
  std::vector<ObjectPtr> list;
  for (const auto& [name, policy] : state_->policies) list.push_back(policy);
  return list;
}

std::vector<std::string> Fleet::claimants(const std::string& node) const {
  std::vector<std::string> names;
  if (const auto found = state_->nodes.find(node); found != state_->nodes.end()) {
    for (const std::uint32_t position : found->second.claim) names.push_back(state_->ownership.name(position));
  }
  return names;
}

DriverToolkitFacts Fleet::dtk() const {
  DriverToolkitFacts all;
  for (const auto& [name, pool] : state_->pools) {
    if (!pool.spec || pool.routed == 0) continue;
    const DriverToolkitFacts facts = dtk_facts(*pool.spec, pool.key, state_->context);
    for (const auto fact : {&DriverToolkitFacts::openshift, &DriverToolkitFacts::wanted,
                            &DriverToolkitFacts::image_stream_missing, &DriverToolkitFacts::rhcos_tags_missing,
                            &DriverToolkitFacts::nfd_too_old, &DriverToolkitFacts::image_stream_broken}) {
      all.*fact = all.*fact || facts.*fact;
    }
  }
  return all;
}

}  // namespace gpufleet::rules
