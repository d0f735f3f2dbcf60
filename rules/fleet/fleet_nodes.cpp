#include <fmt/format.h>

#include "rules/fleet/fleet_state.hpp"
#include "rules/model/names.hpp"
#include "rules/operands/validator.hpp"
#include "rules/upgrade/need.hpp"
#include "rules/upgrade/node_labels.hpp"

namespace gpufleet::rules {
namespace {

bool has_driver_pod(const NodeFacts& facts, bool ready) {
  return std::any_of(facts.pods.begin(), facts.pods.end(), [&](const PodPtr& pod) {
    return pod->role == Pod::Role::driver && pod->scheduled && (pod->ready || !ready);
  });
}

}  // namespace

void Fleet::State::read_node(NodeEntry& node) {
  const Labels& labels = node.facts.node->labels;
  const Labels& annotations = node.facts.node->annotations;
  node.owner_label = labelled_owner(labels);
  node.has_primary_owner = labels.has(label::owner);
  node.pool_label = labels.get(label::pool);
  node.has_gpu_feature = has_gpu_feature(labels);
  node.was_gpu = labels.is_true(label::gpu_present);
  node.state = node.facts.node->upgrade_state();
  node.has_our_labels =
      node.was_gpu || !node.owner_label.empty() || !node.pool_label.empty() || node.state != UpgradeState::none;
  node.has_validator.reset();

  Platform platform = Platform::of_node(labels);
  node.has_system_labels = platform.known();
  if (!platform.known()) platform = Platform::from_text(annotations.get(annotation::platform));
  node.platform = &*platforms.insert(std::move(platform)).first;

  node.record = in_flight(node.state) ? node.facts.node->annotations.upgrade_record() : nullptr;
}

bool Fleet::State::classify(NodeEntry& node) {
  // Feature labels vanish when Node Feature Discovery restarts. Only a driver that does not work makes that credible.
  const bool upgrading = in_flight(node.state) && node.state != UpgradeState::failed && node.was_gpu;
  node.features_missing = !(node.has_gpu_feature && node.has_system_labels) &&
                          (upgrading || has_driver_pod(node.facts, /*ready=*/node.has_system_labels) ||
                           (!node.has_system_labels && !node.pool_label.empty()));
  const bool gpu = node.has_gpu_feature || node.features_missing;
  const Labels& labels = node.facts.node->labels;
  node.operands = gpu ? operands_of(labels, settings) : Operands::no_gpu;
  node.claim = gpu ? ownership.claim(labels) : Ownership::Claim{};
  return ownership.note(node.facts.node->name, node.claim);
}

Fleet::State::PoolEntry* Fleet::State::running_pool(const NodeEntry& node, const PoolEntry* wanted) {
  static const std::string no_pool;
  const PodPtr pod = driver_pod(node.facts.pods, wanted != nullptr ? wanted->name : no_pool);
  if (!pod || pod->daemon_set.empty()) return nullptr;
  const auto is_its = [&](const PoolEntry& pool) { return pool.live && pool.live->object->uid == pod->daemon_set_uid; };
  if (node.route.pool == wanted && wanted != nullptr && is_its(*wanted)) return node.route.pool;
  const auto found = pools.find(pod->daemon_set);
  return found != pools.end() && is_its(found->second) ? &found->second : nullptr;
}

/// The DaemonSet whose pod the node runs or, failing that, whose label it has.
Fleet::State::PoolEntry* Fleet::State::present_pool(const NodeEntry& node) {
  if (PoolEntry* running = running_pool(node, nullptr)) return running;
  const auto labelled = pools_by_label.find(node.pool_label);
  return labelled != pools_by_label.end() && labelled->second->live ? labelled->second : nullptr;
}

/// The NVIDIADriver that should own a GPU node. It may instead set `route.stay`.
Fleet::State::DriverEntry* Fleet::State::receiver(const NodeEntry& node, Route& route) {
  const OwnershipConflict::Freeze freeze = summary.conflict.freeze;
  const bool frozen = freeze != OwnershipConflict::Freeze::none;
  if (node.record && (frozen || node.features_missing)) {
    DriverEntry* promised = active_driver(node.record->owner);
    route.owner_frozen = frozen && node.record->owner == node.owner_label;
    route.leave_unchanged = promised == nullptr && !(node.record->owner.empty() && node.record->pool.empty());
    return promised;
  }
  if (!node.owner_label.empty()) {
    const bool claimed_by_owner = node.claim.size() == 1 && ownership.name(node.claim.front()) == node.owner_label;
    if (claimed_by_owner && !frozen) return claimants[node.claim.front()];
    DriverEntry* owner = active_driver(node.owner_label);
    const bool cannot_claim = owner != nullptr && owner->driver.selector_problem;
    if (frozen || node.features_missing || cannot_claim) {
      route.owner_frozen = frozen;
      route.leave_unchanged = owner == nullptr;
      return owner;
    }
  }
  const bool undisputed = node.claim.size() == 1 && freeze != OwnershipConflict::Freeze::all_owners &&
                          !(frozen && ownership.is_default(node.claim.front()));
  // A node that runs another's pod and has lost its labels is not new.
  const PoolEntry* present = frozen ? present_pool(node) : nullptr;
  if (undisputed && !node.features_missing && (present == nullptr || present->live->owner.empty())) {
    return claimants[node.claim.front()];
  }
  route.owner_frozen = frozen;
  route.leave_unchanged = node.features_missing || (present != nullptr && !present->live->of_cluster_policy);
  return nullptr;
}

void Fleet::State::route_to_pool(const NodeEntry& node, Route& route) {
  const bool vgpu_manager = !route.owned && node.operands == Operands::vm_vgpu;
  const auto pool = pool_for(*route.driver, *node.platform, vgpu_manager);
  if (pool) {
    if (*pool != nullptr && deploys(node.operands, deploy_label(*(*pool)->spec))) route.pool = *pool;
    // As upstream's, a vGPU host manager has its DaemonSet before any of its nodes is set aside for virtual machines.
    if (route.owned && *pool != nullptr && std::string_view(deploy_label(*(*pool)->spec)) == label::deploy_vgpu_manager)
      route.idle_pool = *pool;
    return;
  }
  // A driver that cannot name a pool keeps the nodes that it has where they are.
  PoolEntry* present = present_pool(node);
  if (present != nullptr && driver_of(*present) == route.driver) {
    route.pool = present;
  } else {
    route.pool_problem =
        fmt::format("driver {} cannot serve the node: {}", route.driver->driver.id, pool.error().message());
  }
}

void Fleet::State::route_unclaimed(const NodeEntry& node, Route& route) {
  if (PoolEntry* present = present_pool(node)) {
    route.driver = driver_of(*present);
    route.leave_unchanged = route.driver == nullptr;  // with no driver there is no budget to leave within
    return;
  }
  route.leave_unchanged = has_driver_pod(node.facts, /*ready=*/false);
  if (route.leave_unchanged || node.operands == Operands::no_gpu || !node.platform->known()) return;
  // Until the migration begins, the ClusterPolicy's DaemonSets serve new nodes too.
  for (auto& [name, pool] : pools) {
    if (!pool.live || !pool.live->of_cluster_policy || pool.live->object->deleting) continue;
    const Platform key = Platform::from_text(pool.live->annotation(annotation::platform));
    if (key.known() && !key.excludes(*node.platform) && deploys(node.operands, pool.live->deploy_label))
      route.pool = &pool;
  }
}

Fleet::State::Route Fleet::State::route(const NodeEntry& node) {
  Route route;
  route.leave_unchanged = settings.mode == Mode::disabled;
  if (route.leave_unchanged) return route;
  if (node.operands != Operands::no_gpu) {
    route.driver = settings.mode == Mode::cluster_policy ? active_driver(cluster_policy_driver) : receiver(node, route);
    route.owned = route.driver != nullptr && settings.mode == Mode::nvidia_driver;
  } else {
    route.owner_frozen = summary.conflict.freeze != OwnershipConflict::Freeze::none;
  }
  if (route.driver != nullptr) {
    route_to_pool(node, route);
  } else if (!route.leave_unchanged) {
    route_unclaimed(node, route);
  }
  return route;
}

Fleet::State::Tally Fleet::State::tally_of(const NodeEntry& node) {
  const Route& route = node.route;
  const bool gpu = node.operands != Operands::no_gpu;
  Tally tally{.routed = route.pool != nullptr ? route.pool : route.idle_pool,
              .gpu = gpu,
              .unowned = gpu && settings.mode == Mode::nvidia_driver && !route.owned,
              .labelled_with_owner = route.owned && node.owner_label == route.driver->driver.id,
              .has_feature_labels = node.has_system_labels || node.has_gpu_feature};
  const auto lacks_labels = [&](const PoolEntry& pool, const std::string& owner) {
    return node.pool_label != pool.label || (!owner.empty() && (!node.has_primary_owner || node.owner_label != owner));
  };
  if (PoolEntry* running = running_pool(node, route.pool)) {
    if (!running->live->selects_on_pool && lacks_labels(*running, running->live->owner)) tally.unlabelled = running;
  } else if (route.pool != nullptr && node.pool_label != route.pool->label && !has_driver_pod(node.facts, false)) {
    tally.unlabelled = route.pool;
  }
  return tally;
}

void Fleet::State::retally(NodeEntry& node, const Tally& tally) {
  if (node.tally == tally) return;
  // Adding first keeps a count that stays from passing through zero.
  for (const auto& [part, sign] : {std::pair(tally, +1), std::pair(node.tally, -1)}) {
    const auto add = [step = sign](std::int64_t& count, bool counts) {
      count += counts ? step : 0;
      return counts && count == (step > 0 ? 1 : 0);
    };
    if (part.routed != nullptr) pools_changed |= add(part.routed->routed, true);
    if (part.unlabelled != nullptr) pools_changed |= add(part.unlabelled->unlabelled, true);
    pools_changed |= add(nodes_with_owner, part.labelled_with_owner);
    plans_changed |= add(summary.gpu_nodes, part.gpu);
    add(summary.unowned_nodes, part.unowned);
    add(nodes_with_features, part.has_feature_labels);
  }
  plans_changed |= node.tally.unowned != tally.unowned;
  node.tally = tally;
}

void Fleet::State::assign(NodeEntry& node) {
  if (!node.tracked && node.operands == Operands::no_gpu && !node.has_our_labels) return;
  if (!node.has_validator || validators_changed) {
    node.has_validator = std::any_of(validators.begin(), validators.end(),
                                     [&](const auto& entry) { return entry.second.selects(node.facts.node->labels); });
  }
  const Route& route = node.route;
  const PoolEntry* running = running_pool(node, route.pool);
  const DriverEntry* slot_owner = node.record ? active_driver(node.record->slot) : nullptr;
  Assignment assignment{.operands = node.operands,
                        .leave_unchanged = route.leave_unchanged,
                        .owner = route.owned ? route.driver->driver.id : "",
                        .pool = route.pool != nullptr ? route.pool->view : nullptr,
                        .pool_problem = route.pool_problem,
                        .running = running != nullptr ? running->view : nullptr,
                        .driver = route.driver != nullptr ? route.driver->view : nullptr,
                        .slot_owner = slot_owner != nullptr && slot_owner != route.driver ? slot_owner->view : nullptr,
                        .moves_frozen = summary.conflict.freeze != OwnershipConflict::Freeze::none,
                        .owner_frozen = route.owner_frozen,
                        .has_validator = *node.has_validator};
  const bool reassigned = !node.tracked || assignment != node.facts.assignment;
  if (!reassigned && !node.changed) return;
  DriverViewPtr former;
  if (reassigned) {
    former = std::exchange(node.facts.assignment, std::move(assignment)).driver;
    node.facts.epoch = epoch;
  }
  node.changed = false;
  node.tracked = true;
  changes.nodes.push_back({node.facts, reassigned, std::move(former)});
}

}  // namespace gpufleet::rules
