#include "rules/pools/pools.hpp"

#include <algorithm>
#include <utility>

#include "base/check.hpp"
#include "rules/driver/render/spec.hpp"
#include "rules/model/names.hpp"
#include "rules/takeover/daemon_set.hpp"

namespace gpufleet::rules {
namespace {

bool is_read_by_rendering(const kube::Resource& kind) {
  return kind == kube::config_maps || kind == kube::secrets || kind == kube::cluster_versions ||
         kind == kube::image_streams || kind == kube::proxies;
}

std::string_view controlling_driver(const DaemonSetTraits& daemon_set) {
  return daemon_set.of_cluster_policy ? std::string_view(cluster_policy_driver) : std::string_view(daemon_set.owner);
}

}  // namespace

Pools::Pools(const DriversInForce& drivers, std::string operator_namespace, std::string manager_image)
    : context_{.operator_namespace = std::move(operator_namespace), .manager_image = std::move(manager_image)},
      drivers_(drivers) {}

// What comes in.

void Pools::apply(const ObjectPtr& object, bool gone) {
  if (object->kind == kube::daemon_sets) {
    apply_daemon_set(object, gone);
  } else if (object->kind == kube::controller_revisions) {
    apply_revision(object, gone);
  } else if (object->kind == kube::events) {
    if (pod_refusals_.apply(*object, gone)) revisit_daemon_set(text_at(object->body, {"involvedObject", "uid"}));
  } else if (is_read_by_rendering(object->kind)) {
    context_.objects.erase({object->kind, object->name});
    if (!gone) context_.objects[{object->kind, object->name}] = object;
    const bool by_name = object->kind == kube::config_maps || object->kind == kube::secrets;
    forget_renderings([&](const DriverSpec& spec) { return !by_name || spec.refers_to(object->name); });
  }
}

void Pools::note_pod(const Pod& pod) {
  if (pod_refusals_.note_pod(pod)) revisit_daemon_set(pod.daemon_set_uid);
}

void Pools::revisit_daemon_set(const std::string& uid) {
  if (const auto pool = by_daemon_set_uid_.find(uid); pool != by_daemon_set_uid_.end()) due_.insert(pool->second);
}

void Pools::apply_revision(const ObjectPtr& object, bool gone) {
  if (const auto known = owners_of_revisions_.extract(object->name)) {
    const std::string& owner = known.mapped();
    revisions_[owner].erase(object->name);
    if (revisions_[owner].empty()) revisions_.erase(owner);
    revisit_daemon_set(owner);
  }
  if (gone) return;
  ControllerRevision revision(object);
  const std::string& owner = owners_of_revisions_[object->name] = revision.daemon_set_uid;
  revisions_[owner].emplace(object->name, std::move(revision));
  revisit_daemon_set(owner);
}

void Pools::apply_daemon_set(const ObjectPtr& object, bool gone) {
  const bool managed = !gone && DriverDaemonSet::is_managed(*object);
  if (!managed && !directory_.named(object->name)) return;
  const PoolId id = find_or_add(object->name);
  std::optional<DriverDaemonSet>& live = pools_.at(id).live;
  if (live) by_daemon_set_uid_.erase(live->uid);
  if (live) index_by_driver(*live, -1);
  live = managed ? std::optional<DriverDaemonSet>(object) : std::nullopt;
  if (live) by_daemon_set_uid_[live->uid] = id;
  if (live) index_by_driver(*live, +1);
  update_directory(id);
  // Whether these are orphaned depends on the other DaemonSets' selectors.
  for (const auto& [name, other] : directory_.of_cluster_policy()) due_.insert(other);
}

void Pools::set_container_runtime(const std::string& runtime) {
  if (context_.runtime == runtime) return;
  context_.runtime = runtime;
  forget_renderings([](const DriverSpec&) { return true; });
}

void Pools::forget_renderings(const std::function<bool(const DriverSpec&)>& is_affected) {
  for (auto& [id, pool] : pools_) {
    const bool first_is_affected = pool.first_spec && is_affected(*pool.first_spec);
    if (!first_is_affected && (!pool.spec || !is_affected(*pool.spec))) continue;
    pool.desired.reset();
    due_.insert(id);
  }
}

void Pools::follow_drivers(const std::map<DriverIndex, std::string>& changed) {
  for (const auto& [index, id] : changed) {
    if (!drivers_.contains(index)) {
      driver_states_.erase(index);
      continue;
    }
    DriverState& state = driver_states_[index];
    if (state.abandoned != drivers_[index].spec_hash) state.abandoned = {};
    state.was_read_again = true;
    due_revisions_.insert(index);
  }
  withdraw_offers(changed);
}

void Pools::withdraw_offers(const std::map<DriverIndex, std::string>& drivers) {
  if (drivers.empty()) return;
  std::set<std::string_view> ids;
  for (const auto& [index, id] : drivers) {
    ids.insert(id);
    if (drivers_.contains(index)) driver_states_.at(index).offers.clear();
  }
  for (auto& [id, pool] : pools_) {
    const bool withdrawn = pool.wanted_by && drivers.contains(*pool.wanted_by);
    if (withdrawn) pool.wanted_by.reset();
    if (withdrawn || (pool.live && ids.contains(controlling_driver(*pool.live)))) update_directory(id);
  }
  std::erase_if(name_holders_, [&](const auto& holder) {
    const auto id = directory_.named(holder.first);
    return !id || !pools_.at(*id).wanted_by;
  });
}

void Pools::revisit(const SomePools& pools) {
  if (pools.all) {
    for (const auto& [id, pool] : pools_) due_.insert(id);
  }
  due_.insert(pools.ids.begin(), pools.ids.end());
  for (const std::string& name : pools.names) {
    for (const auto& id : {directory_.named(name), directory_.labelled(name)}) {
      if (id) due_.insert(*id);
    }
  }
}

void Pools::revisit_pools_of(const std::set<DriverIndex>& drivers) {
  if (drivers.empty()) return;
  for (const auto& [id, pool] : pools_) {
    if (const auto driver = directory_[id].driver; driver && drivers.contains(*driver)) due_.insert(id);
  }
}

void Pools::set_removing_gate(const Object& daemon_set) {
  const auto id = directory_.named(daemon_set.name);
  const std::pair removal(daemon_set.uid, daemon_set.generation);
  if (id && std::exchange(pools_.at(*id).gate_removal, removal) != removal) due_.insert(*id);
}

void Pools::set_refusal(const std::string& name, const DaemonSetWrite& write, const std::string& cause) {
  if (const auto id = directory_.named(name)) {
    Pool& pool = pools_.at(*id);
    due_.insert(*id);
    pool.may_retry = cause.empty();
    if (pool.may_retry) return;
    pool.refused_write = write;
    pool.refusal = cause;
  }
}

// The directory, and the offers to nodes.

PoolId Pools::find_or_add(const std::string& name) {
  if (const auto known = directory_.named(name)) return *known;
  const PoolId id = directory_.add(name, pool_label(name));
  check(pools_.try_emplace(id).second, "a new pool's number is free");
  return id;
}

const DriverDaemonSet* Pools::daemon_set_named(const std::string& name) const {
  const auto id = directory_.named(name);
  return id && pools_.at(*id).live ? &*pools_.at(*id).live : nullptr;
}

void Pools::update_directory(PoolId id) {
  const Pool& pool = pools_.at(id);
  std::optional<DaemonSetTraits> traits;
  std::optional<DriverIndex> driver = pool.wanted_by;
  if (pool.live) {
    const DaemonSetTraits& live = *pool.live;
    traits = live;
    if (!driver) driver = find_driver(drivers_, controlling_driver(live), live.controller_uid);
  }
  PoolDirectory::Entry& entry = directory_[id];
  // Routing asks for a pool's driver only if the pool has a DaemonSet.
  if (entry.daemon_set != traits || (traits && entry.driver != driver)) {
    add_to(directory_changes_, id);
    // Any node that no driver claims may be routed to one of these.
    directory_changes_.all |=
        directory_.of_cluster_policy().contains(entry.name) || (traits && traits->of_cluster_policy);
  }
  directory_.set_daemon_set(id, std::move(traits));
  entry.driver = driver;
  due_.insert(id);
}

void Pools::add_to(SomePools& pools, PoolId id) const {
  pools.ids.insert(id);
  pools.names.insert({directory_[id].name, directory_[id].label});
}

SomePools Pools::take_directory_changes() {
  return std::exchange(directory_changes_, {});
}

/// By name.
std::map<std::string, PoolId> Pools::pools_wanted_by(DriverIndex driver) const {
  std::map<std::string, PoolId> wanted;
  for (const auto& [request, made] : driver_states_.at(driver).offers) {
    if (!made || !made->has_value()) continue;
    const PoolId id = (*made)->id;
    if (pools_.at(id).wanted_by == driver) wanted[directory_[id].name] = id;
  }
  return wanted;
}

const PoolOffer& Pools::offer(const PoolRequest& request, const NodesOfPools& nodes) {
  DriverState& state = driver_states_.at(request.driver);
  const auto [place, added] = state.offers.try_emplace(
      {request.platform, request.vgpu_manager, request.has_no_driver && state.revisions.on_trial});
  if (added) place->second = make_offer(request, nodes);
  return place->second;
}

PoolOffer Pools::make_offer(const PoolRequest& request, const NodesOfPools& nodes) {
  const DriverRevisions& revisions = driver_states_.at(request.driver).revisions;
  const auto section_of = [&](const Driver& driver) {
    return request.vgpu_manager ? driver.vgpu_manager : driver.spec;
  };
  const auto present = section_of(drivers_[request.driver].driver);
  if (!present) return failure(present.error());
  const auto proven = revisions.proven ? section_of(*revisions.proven).value_or(nullptr) : nullptr;
  bool of_proven_spec = proven && revisions.status.rolled_back;
  bool shares_pool = false;  // with the proven spec
  if (proven && *present && revisions.on_trial) {
    const auto proven_key = pool_key(*proven, *request.platform, context_);
    const auto present_key = pool_key(**present, *request.platform, context_);
    shares_pool = proven_key && present_key && *proven_key == *present_key &&
                  daemon_set_name(*proven, *proven_key) == daemon_set_name(**present, *present_key);
    // An edit such as usePrecompiled moves nodes to other pools, so a new node has to join one of the old ones.
    of_proven_spec = request.has_no_driver && proven_key && !shares_pool;
  }
  const std::shared_ptr<const DriverSpec>& spec = of_proven_spec ? proven : *present;
  if (!spec) return std::optional<OfferedPool>();
  const auto key = pool_key(*spec, *request.platform, context_);
  if (!key) return failure(key.error());
  const PoolId id = find_or_add(choose_name(*spec, *key, nodes));
  Pool& pool = pools_.at(id);
  if (pool.spec != spec || pool.key != *key || pool.desired_is_first) pool.desired.reset();
  pool.of_proven_spec = of_proven_spec;
  pool.first_spec = shares_pool ? proven : nullptr;
  pool.wanted_by = request.driver;
  pool.spec = spec;
  pool.key = *key;
  update_directory(id);
  return std::optional(OfferedPool{id, deploy_label(*spec)});
}

/// A pool keeps the name that it has. A new one takes upstream's plain name if it can, then its own, then a spare one.
std::string Pools::choose_name(const DriverSpec& spec, const Platform& key, const NodesOfPools& nodes) {
  const auto in_use = [&](const std::string& name) {
    return daemon_set_named(name) != nullptr || nodes.usage.labelled_nodes.any(pool_label(name));
  };
  std::string spare = spare_pool_name(spec, key);
  if (in_use(spare)) return spare;
  std::string own = daemon_set_name(spec, key);
  if (in_use(own) && take_name(own, spec, key, nodes)) return own;
  if (std::string plain = first_pool_name(spec, key); !plain.empty() && take_name(plain, spec, key, nodes))
    return plain;
  return take_name(own, spec, key, nodes) ? own : spare;
}

/// False if the name belongs to another pool: by an earlier offer, by its DaemonSet, or by the pods that run under it.
bool Pools::take_name(const std::string& name, const DriverSpec& spec, const Platform& key, const NodesOfPools& nodes) {
  const std::pair asking(spec.owner_uid, key);
  if (const auto holder = name_holders_.find(name); holder != name_holders_.end()) return holder->second == asking;

  const DriverDaemonSet* live = daemon_set_named(name);
  if (live != nullptr && !spec.from_policy() && !live->owner.empty() && live->owner != spec.owner_name) return false;
  if (live != nullptr && live->platform) {
    // A key that could not have this name was edited by hand, and is put back.
    const Platform& stored = *live->platform;
    if (stored != key && (daemon_set_name(spec, stored) == name || first_pool_name(spec, stored) == name)) return false;
  } else if (spec.from_policy()) {
    const bool with_kernel = !key.kernel.empty();
    auto pods = nodes.pods_under_name(name);
    // A node that has rebooted into another system still shows the pod of its former pool.
    std::erase_if(pods, [&](const takeover::PodUnderName& pod) {
      const auto its_key = pool_key(spec, *pod.platform, context_);
      return its_key && daemon_set_name(spec, *its_key) != name && first_pool_name(spec, *its_key) != name;
    });
    const auto image = live != nullptr ? std::optional(live->facts.image) : std::nullopt;
    const std::string served = takeover::system_served(pods, image, with_kernel);
    if (!served.empty() && served != takeover::system_name(key, with_kernel)) return false;
  }
  name_holders_.emplace(name, asking);
  return true;
}

// Writes and views.

Orphaning Pools::orphaning_of(const Pool& pool, const Inputs& inputs, const PoolUsage& usage) const {
  if (inputs.mode != Mode::nvidia_driver || inputs.cluster_policy_uid.empty()) return Orphaning::not_needed;
  if (!pool.live || pool.live->controller_uid != inputs.cluster_policy_uid) return Orphaning::not_needed;
  // Upstream's precompiled DaemonSets share a selector, so one would adopt and delete the orphans of another.
  // Their nodes move as they would between any two pools.
  const auto with_same_selector = std::count_if(pools_.begin(), pools_.end(), [&](const auto& other) {
    return other.second.live && other.second.live->app == pool.live->app;
  });
  if (with_same_selector > 1) return Orphaning::not_needed;
  return usage.nodes_labelled_with_owner.any() && !inputs.owners_frozen ? Orphaning::due : Orphaning::pending;
}

Revisions Pools::revisions_of(const std::string& daemon_set_uid) const {
  Revisions found;
  if (const auto own = revisions_.find(daemon_set_uid); own != revisions_.end()) {
    for (const auto& [name, revision] : own->second) found.push_back(&revision);
  }
  return found;
}

PoolFacts Pools::facts_of(PoolId id, const Inputs& inputs, const PoolUsage& usage) const {
  const PoolDirectory::Entry& entry = directory_[id];
  const Pool& pool = pools_.at(id);
  PoolFacts facts{
      .name = entry.name,
      .label = entry.label,
      .key = pool.key,
      .disabled = inputs.mode == Mode::disabled,
      .removing_gate = pool.live && pool.gate_removal == std::pair(pool.live->uid, pool.live->object->generation),
      .orphaning = orphaning_of(pool, inputs, usage),
      .has_routed_nodes = usage.routed_nodes.any(id),
      .has_labels_or_pods = usage.labelled_nodes.any(entry.label) || usage.driver_pods.any(entry.name),
      .would_delete_an_orphan = takeover::would_delete_an_orphan(usage.orphans, entry.label),
      .kept_revisions = counted_under(usage.kept_revisions, id),
      .taints_under_pods = counted_under(usage.taints_under_pods, pool.live ? entry.name : entry.label)};
  if (pool.live) {
    facts.live = &*pool.live;
    facts.revisions = revisions_of(pool.live->uid);
  }
  if (pool.wanted_by) {
    facts.driver = &drivers_[*pool.wanted_by];
    facts.spec = pool.spec.get();
    const DriverRevisions& revisions = driver_states_.at(*pool.wanted_by).revisions;
    facts.rolling_back = revisions.status.rolled_back;
    facts.on_trial = revisions.on_trial && !pool.of_proven_spec;
  } else if (entry.driver && pool.live) {
    facts.on_trial = was_left_on_trial(*pool.live, driver_states_.at(*entry.driver).revisions);
  }
  if (const auto driver = pool.wanted_by ? pool.wanted_by : entry.driver; driver && facts.on_trial && pool.live) {
    const SpecRecord& record = *driver_states_.at(*driver).revisions.record;
    facts.proven = proven_of_pool(*pool.live, record, drivers_[*driver].driver.source->uid).template_hash;
  }
  if (entry.driver) {
    const DriverInForce& driver = drivers_[*entry.driver];
    facts.held = !driver.problem.empty() || inputs.drivers_in_conflict.contains(driver.driver.id);
    facts.keeps_record = keeps_record(entry.name, driver_states_.at(*entry.driver).revisions, usage);
  }
  return facts;
}

Result<DesiredDaemonSet> Pools::render_pool(PoolId id, bool from_first_spec) const {
  const Pool& pool = pools_.at(id);
  const DriverSpec& spec = from_first_spec ? *pool.first_spec : *pool.spec;
  return render(spec, pool.key, directory_[id].name, context_).map([&](Rendered&& rendered) {
    TemplateFacts facts = template_facts(at(rendered.daemon_set, {"spec", "template"}));
    return DesiredDaemonSet{std::make_shared<const Rendered>(std::move(rendered)), std::move(facts), spec.owner_uid,
                            from_first_spec || pool.of_proven_spec};
  });
}

Result<DesiredDaemonSet> Pools::desired_of(PoolId id) {
  Pool& pool = pools_.at(id);
  check(pool.wanted_by.has_value(), "only a pool that a driver wants is rendered");
  const DriverRevisions& revisions = driver_states_.at(*pool.wanted_by).revisions;
  if (!revisions.record) return failure("the driver's spec cannot be read");
  const bool is_first = pool.first_spec && !pool.live;
  if (std::exchange(pool.desired_is_first, is_first) != is_first || !pool.desired) {
    pool.desired = render_pool(id, is_first);
    if (is_first && !*pool.desired) pool.desired = render_pool(id, false);
  }
  auto desired = *pool.desired;
  if (!desired) return desired;
  desired->record = revisions.record;
  desired->roll_back = revisions.status.rolled_back;
  return desired;
}

void Pools::update_pool(PoolId id, const Inputs& inputs, const NodesOfPools& nodes, Changes& changes) {
  Pool& pool = pools_.at(id);
  const PoolFacts facts = facts_of(id, inputs, nodes.usage);
  pool.has_routed_nodes = facts.has_routed_nodes;
  NextWrite next = next_write(
      facts, [&] { return desired_of(id); },
      [&](const Target& target) { return nodes.use_of(target, facts.label, facts.name) == TemplateUse::works; });
  if (const auto& taint = next.untolerated) {
    next.problem = fmt::format(
        "DaemonSet {} is left as it is: its new template does not tolerate the taint {} of node {}, so Kubernetes "
        "would delete the running driver there",
        facts.name, taint->text(), nodes.first_with_taint(pool.live ? facts.name : facts.label, *taint));
  }
  if (!pool.refusal.empty() && next.write == pool.refused_write) {
    if (!pool.may_retry) next.write = DaemonSetWrite();
    next.problem = pool.refusal;
  } else if (pool.may_retry) {
    pool.refusal.clear();
  }

  PoolViewPtr& last_view = directory_[id].view;
  PoolView view = pool_view(facts, next);
  // Once every node has a pod, a refusal is over, although its event is kept.
  if (nodes.usage.nodes_awaiting_pods.any(id)) view.pod_refusal = pod_refusals_.of(facts.name, view.daemon_set_uid);
  if (!last_view || *last_view != view) {
    if (last_view) add_to(changes.new_views, id);
    last_view = std::make_shared<const PoolView>(std::move(view));
  }
  if (pool.wanted_by) changes.drivers.insert(*pool.wanted_by);
  const std::string serves_for = pool.live && facts.has_labels_or_pods ? pool.live->controller_uid : "";
  if (const std::string before = std::exchange(pool.serves_for, serves_for); before != serves_for) {
    if (!before.empty() && serving_.add(before, -1)) changes.owners.insert(before);
    if (!serves_for.empty() && serving_.add(serves_for, +1)) changes.owners.insert(serves_for);
  }
  dtk_.erase(id);
  if (pool.wanted_by && pool.has_routed_nodes) {
    if (const DriverToolkitFacts own = dtk_facts(*pool.spec, pool.key, context_); own != DriverToolkitFacts{})
      dtk_[id] = own;
  }

  const bool is_rendered = pool.wanted_by && pool.has_routed_nodes && pool.desired && pool.desired->has_value();
  DaemonSetChange change{.name = facts.name,
                         .driver = facts.driver != nullptr ? facts.driver->driver.id : "",
                         .live = pool.live ? pool.live->object : nullptr,
                         .rendered = is_rendered ? (*pool.desired)->rendered : nullptr,
                         .write = std::move(next.write),
                         .nodes_labelled = !nodes.usage.nodes_awaiting_labels.any(id)};
  if (pool.last_change && *pool.last_change == change) return;
  pool.last_change = std::make_shared<const DaemonSetChange>(std::move(change));
  changes.changed.push_back(pool.last_change);
}

void Pools::remove(PoolId id) {
  if (const auto driver = pools_.at(id).wanted_by) {
    std::erase_if(driver_states_.at(*driver).offers, [&](const auto& entry) {
      const PoolOffer& made = entry.second;
      return made && made->has_value() && (*made)->id == id;
    });
  }
  pod_refusals_.forget_pods_of(directory_[id].name);
  pools_.erase(id);
  directory_.remove(id);
}

Pools::Changes Pools::update(const Inputs& inputs, const NodesOfPools& nodes) {
  std::map<std::string, PoolId> by_name;
  for (const PoolId id : std::exchange(due_, {})) by_name[directory_[id].name] = id;
  Changes changes{.drivers = std::exchange(new_revisions_, {})};
  std::vector<PoolId> unused;
  for (const auto& [name, id] : by_name) {
    update_pool(id, inputs, nodes, changes);
    if (pools_.at(id).live || nodes.usage.routed_nodes.any(id)) continue;
    check(!nodes.usage.nodes_awaiting_labels.any(id), "no node awaits the labels of a pool that goes");
    unused.push_back(id);
    changes.gone.push_back(name);
  }
  for (const PoolId id : unused) remove(id);
  return changes;
}

PoolsOfDriver Pools::of_driver(DriverIndex driver) const {
  PoolsOfDriver all{.revision = driver_states_.at(driver).revisions.status};
  for (const auto& [name, id] : pools_wanted_by(driver)) {
    const Pool& pool = pools_.at(id);
    const PoolView& view = *directory_[id].view;
    if (!pool.has_routed_nodes) continue;
    if (all.problem.empty()) all.problem = view.problem;
    if (!view.target) all.awaited_daemon_set = name;
  }
  return all;
}

DriverToolkitFacts Pools::dtk() const {
  DriverToolkitFacts all;
  for (const auto& [id, facts] : dtk_) {
    for (const auto fact : {&DriverToolkitFacts::openshift, &DriverToolkitFacts::wanted,
                            &DriverToolkitFacts::image_stream_missing, &DriverToolkitFacts::rhcos_tags_missing,
                            &DriverToolkitFacts::nfd_too_old, &DriverToolkitFacts::image_stream_broken}) {
      all.*fact = all.*fact || facts.*fact;
    }
  }
  return all;
}

}  // namespace gpufleet::rules
