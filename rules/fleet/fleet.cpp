#include "rules/fleet/fleet.hpp"

#include <utility>

#include "base/check.hpp"
#include "rules/driver/pod_security.hpp"
#include "rules/ownership/drivers.hpp"
#include "rules/ownership/nodes.hpp"
#include "rules/pools/pools.hpp"
#include "rules/pools/rolled_sets.hpp"

namespace gpufleet::rules {

/// Runs the stages in order. What each returns says what the later ones must do again.
class Fleet::Stages {
 public:
  Stages(std::string operator_namespace, std::string manager_image)
      : pools_(drivers_.in_force(), std::move(operator_namespace), std::move(manager_image)) {}

  void apply(const NodePtr& node, bool gone) { nodes_.apply(node, gone); }
  void apply(const PodPtr& pod, bool gone) {
    nodes_.apply(pod, gone);
    if (!gone) pools_.note_pod(*pod);
  }
  void apply(const ObjectPtr& object, bool gone) {
    drivers_.apply(object, gone);
    pools_.apply(object, gone);
    if (stack_) {
      stack_->apply(object, gone);
      rolled_.apply(object, gone);
    }
    if (object->kind == kube::daemon_sets) {
      nodes_.apply_daemon_set(*object, gone);
      note_daemon_set(*object, gone);
    }
    // These decide whether OpenShift's nodes are pooled by RHCOS version, so every offer of a pool is void.
    if (object->kind == kube::cluster_versions || object->kind == kube::image_streams) drivers_.read_again();
  }

  FleetChanges resolve(const Batching& batching) {
    if (stack_) drivers_.set_has_gpu_cluster(stack_->has_gpu_cluster());
    const Drivers::Changes read = drivers_.read();
    pools_.follow_drivers(read.drivers);
    pools_.set_container_runtime(nodes_.container_runtime());
    nodes_.revisit(read.drivers);
    for (const DriverIndex index : read.verdicts) pools_.set_verdicts(index, drivers_.verdicts_on(index));
    nodes_.revisit(pools_.follow_revisions(nodes_of_pools_));
    if (read.settings) nodes_.revisit_all();

    claim_nodes(read);
    route_nodes();
    Pools::Changes pools = update_pools();
    for (const std::string& uid : pools.owners) drivers_.set_in_use(uid, pools_.serves_nodes(uid));

    FleetChanges changes{.pools = std::move(pools.changed),
                         .pools_gone = std::move(pools.gone),
                         .rollout_policies = read.rollout_policies,
                         .daemon_set_edited = std::exchange(daemon_set_edited_, false) && resolved_before_};
    resolved_before_ = true;
    if (stack_) changes.operands = update_operands();
    const DriverViewPtr former_stand_in = drivers_.stand_in();
    update_drivers(read, pools.drivers, changes);
    if (stack_) update_rolled(former_stand_in, changes);
    nodes_.revisit(pools.new_views);
    Nodes::Assigned assigned = nodes_.assign(routing_inputs(), drivers_.views(), batching);
    changes.untold = nodes_.untold();
    changes.nodes = std::move(assigned.changed);
    changes.nodes_gone = std::move(assigned.gone);
    update_summary();
    return changes;
  }

 private:
  friend class Fleet;

  void note_daemon_set(const Object& daemon_set, bool gone) {
    if (gone) {
      generations_.erase(daemon_set.uid);
    } else if (std::exchange(generations_[daemon_set.uid], daemon_set.generation) != daemon_set.generation) {
      daemon_set_edited_ |= !DriverDaemonSet::is_managed(daemon_set);
    }
  }

  void claim_nodes(const Drivers::Changes& read) {
    const DriversInForce& in_force = drivers_.in_force();
    bool new_rules = false;
    for (const auto& [index, id] : read.drivers) {
      const bool claims = drivers_.settings().mode == Mode::nvidia_driver && in_force.contains(index);
      new_rules |= claims_.set(index, claims ? &in_force[index] : nullptr);
    }
    if (new_rules) nodes_.revisit(claims_);
    const bool new_claims = nodes_.classify(drivers_.settings(), claims_, new_rules || read.settings);
    if (new_rules || new_claims) follow_conflict(std::exchange(summary_.conflict, claims_.conflict()));
  }

  /// The messages name a node, and so may change with every node event. Only the freeze concerns other nodes.
  void follow_conflict(const OwnershipConflict& before) {
    const OwnershipConflict& now = summary_.conflict;
    if (before == now) return;
    if (before.freeze != now.freeze) {
      nodes_.revisit_all();
      pools_.revisit({.all = true});
    }
    std::vector<StringMap::value_type> differing;
    std::set_symmetric_difference(before.involved.begin(), before.involved.end(), now.involved.begin(),
                                  now.involved.end(), std::back_inserter(differing));
    std::set<DriverIndex> entered_or_left;
    for (const auto& [id, message] : differing) {
      const auto index = find_driver(drivers_.in_force(), id);
      if (!index) continue;
      drivers_.revisit(*index);
      if (before.involved.contains(id) != now.involved.contains(id)) entered_or_left.insert(*index);
    }
    pools_.revisit_pools_of(entered_or_left);
    drivers_.revisit_overview();
  }

  void route_nodes() {
    const auto route = [this](const SomePools& changed) {
      nodes_.revisit(changed);
      nodes_.route(routing_inputs(), [this](const PoolRequest& request) -> const PoolOffer& {
        return pools_.offer(request, nodes_of_pools_);
      });
    };
    route(pools_.take_directory_changes());
    // An offer has given a driver to a DaemonSet that had none. The nodes that are leaving it must hear of that too.
    if (const SomePools changed = pools_.take_directory_changes(); !changed.ids.empty()) route(changed);

    const Nodes::Recount recount = nodes_.take_recount();
    pools_.revisit(recount.pools);
    if (recount.gpu_nodes) drivers_.revisit_overview();
  }

  Pools::Changes update_pools() {
    const std::pair cluster(drivers_.settings().mode, drivers_.cluster_policy_uid());
    if (std::exchange(mode_and_policy_, cluster) != cluster) pools_.revisit({.all = true});
    return pools_.update({.mode = cluster.first,
                          .cluster_policy_uid = cluster.second,
                          .owners_frozen = routing_inputs().frozen(),
                          .drivers_in_conflict = summary_.conflict.involved},
                         nodes_of_pools_);
  }

  stack::StackChanges update_operands() {
    const std::set<std::string> with_slots = drivers_.operands_with_slots();
    stack::StackChanges changes = stack_->update({.cluster_policy = drivers_.cluster_policy(),
                                                  .has_gpu_nodes = nodes_.gpu_nodes().total > 0,
                                                  .runtimes = nodes_.runtimes(),
                                                  .with_slots = with_slots});
    drivers_.set_operands(stack_->findings());
    nodes_.set_operands(stack_->view());
    rolled_changed_ = rolled_.update(with_slots, std::bind_front(&Pools::revisions_of, &pools_));
    drivers_.set_rolled_operands(rolled_.hash());
    return changes;
  }

  /// The stand-in and the ClusterPolicy's driver share an id, so one takes the other's place with its slots.
  void update_rolled(const DriverViewPtr& former_stand_in, FleetChanges& changes) {
    const DriverViewPtr& stand_in = drivers_.stand_in();
    if (!rolled_changed_ && stand_in == former_stand_in) return;
    nodes_.set_rolled(std::make_shared<const RolledView>(RolledView{rolled_.sets(), stand_in}));
    if (stand_in == former_stand_in) return;
    if (stand_in) {
      std::erase(changes.views_gone, stand_in->id);
      changes.views.push_back(stand_in);
    } else if (!find_driver(drivers_.in_force(), former_stand_in->id)) {
      changes.views_gone.push_back(former_stand_in->id);
    }
  }

  void update_drivers(const Drivers::Changes& read, const std::set<DriverIndex>& with_changed_pools,
                      FleetChanges& changes) {
    const Drivers::PoolsOf pools_of = std::bind_front(&Pools::of_driver, &pools_);
    for (const DriverIndex index : with_changed_pools) drivers_.revisit(index);
    std::map<DriverIndex, std::string> with_new_views;
    for (const DriverIndex index : drivers_.update_views(summary_.conflict, pools_of)) {
      with_new_views[index] = changes.views.emplace_back(drivers_.views().at(index))->id;
    }
    nodes_.revisit(with_new_views);
    for (const auto& [index, id] : read.drivers) {
      if (!find_driver(drivers_.in_force(), id)) changes.views_gone.push_back(id);
    }
    Drivers::NewFindings findings = drivers_.update_findings(summary_.conflict, pools_of, nodes_.gpu_nodes());
    changes.drivers = std::move(findings.changed);
    changes.drivers_gone = std::move(findings.gone);
    if (changes.operands.gpu_cluster) changes.drivers.push_back(*changes.operands.gpu_cluster);
    if (!changes.operands.gpu_cluster_gone.empty()) changes.drivers_gone.push_back(changes.operands.gpu_cluster_gone);
  }

  void update_summary() {
    const GpuNodeCounts counts = nodes_.gpu_nodes();
    summary_.mode = drivers_.settings().mode;
    summary_.gpu_nodes = counts.total;
    summary_.unowned_nodes = counts.unowned;
    summary_.conflicting_nodes = static_cast<std::int64_t>(claims_.conflicting_nodes());
    summary_.has_feature_labels = counts.has_feature_labels;
    summary_.privileged_namespace = wants_privileged_namespace(drivers_.settings(), pools_.render_context());
    check(summary_.conflicting_nodes <= summary_.gpu_nodes, "only GPU nodes are claimed");
  }

  RoutingInputs routing_inputs() const {
    return {drivers_.settings().mode, summary_.conflict.freeze, drivers_.in_force(), pools_.directory()};
  }

  Drivers drivers_;
  Claims claims_;
  Nodes nodes_;
  Pools pools_;
  std::optional<stack::Stack> stack_;  // unset if the operands are not managed
  RolledSets rolled_;
  bool rolled_changed_ = false;  // in this call of resolve
  const NodesOfPools nodes_of_pools_{nodes_.pool_usage(), std::bind_front(&Nodes::use_of, &nodes_),
                                     std::bind_front(&Nodes::pods_under_name, &nodes_),
                                     std::bind_front(&Nodes::first_with_taint, &nodes_)};
  std::pair<Mode, std::string> mode_and_policy_;  // as the pools were last told
  FleetSummary summary_;
  std::map<std::string, std::int64_t> generations_;  // of the DaemonSets, by UID
  bool daemon_set_edited_ = false;
  bool resolved_before_ = false;
};

Fleet::Fleet(std::string operator_namespace, std::string manager_image)
    : stages_(std::make_unique<Stages>(std::move(operator_namespace), std::move(manager_image))) {}

Fleet::~Fleet() = default;

void Fleet::set_policy_images(PolicyImages images) {
  stages_->drivers_.set_policy_images(std::move(images));
}

void Fleet::manage_operands(StringMap images) {
  stages_->stack_.emplace(stages_->pools_.render_context().operator_namespace, std::move(images));
}

void Fleet::set_applied(const std::shared_ptr<const Manifests>& objects, const ApplyOutcome& outcome) {
  if (stages_->stack_) stages_->stack_->set_applied(objects, outcome);
}

const operands::Overview& Fleet::operands() const {
  static const operands::Overview none;
  return stages_->stack_ ? stages_->stack_->overview() : none;
}

void Fleet::apply(const Update& update) {
  std::visit([&](const auto& object) { stages_->apply(object, update.gone); }, update.object);
}

FleetChanges Fleet::resolve(const Batching& batching) {
  return stages_->resolve(batching);
}

void Fleet::roll_back(const std::string& driver, const SpecHash& spec_hash) {
  stages_->pools_.roll_back(driver, spec_hash);
}

void Fleet::set_removing_gate(const Object& daemon_set) {
  stages_->pools_.set_removing_gate(daemon_set);
}

void Fleet::set_refusal(const std::string& pool, const DaemonSetWrite& write, const std::string& cause) {
  stages_->pools_.set_refusal(pool, write, cause);
  if (stages_->stack_) stages_->stack_->set_refusal(pool, write, cause);
}

void Fleet::set_driver_ready(const std::string& uid, bool ready) {
  stages_->drivers_.set_ready(uid, ready);
}

const FleetSummary& Fleet::summary() const {
  return stages_->summary_;
}

std::vector<DriverViewPtr> Fleet::drivers() const {
  const Drivers& drivers = stages_->drivers_;
  std::vector<DriverViewPtr> views;
  for (const auto& [id, index] : drivers.in_force().by_id()) views.push_back(drivers.views().at(index));
  if (drivers.stand_in()) views.push_back(drivers.stand_in());
  return views;
}

std::vector<ObjectPtr> Fleet::rollout_policies() const {
  return stages_->drivers_.rollout_policies();
}

std::vector<std::string> Fleet::claimants(const std::string& node) const {
  std::vector<std::string> names;
  for (const DriverIndex driver : stages_->nodes_.claim_of(node)) names.push_back(stages_->claims_.name(driver));
  return names;
}

DriverToolkitFacts Fleet::dtk() const {
  return stages_->pools_.dtk();
}

}  // namespace gpufleet::rules
