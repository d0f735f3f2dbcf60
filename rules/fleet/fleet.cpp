#include "rules/fleet/fleet.hpp"

#include <utility>

#include "base/check.hpp"
#include "rules/driver/pod_security.hpp"
#include "rules/ownership/drivers.hpp"
#include "rules/ownership/nodes.hpp"
#include "rules/pools/pools.hpp"

namespace gpufleet::rules {
namespace {

Nodes::Scope all_nodes_if(bool condition) {
  return condition ? Nodes::Scope::all : Nodes::Scope::changed;
}

}  // namespace

/// Runs the stages in order. What each returns says how much the later ones must do again.
class Fleet::Stages {
 public:
  Stages(std::string operator_namespace, std::string manager_image)
      : pools_(std::move(operator_namespace), std::move(manager_image)) {}

  void apply(const NodePtr& node, bool gone) { nodes_.apply(node, gone); }
  void apply(const PodPtr& pod, bool gone) {
    nodes_.apply(pod, gone);
    if (!gone) pools_.note_pod(*pod);
  }
  void apply(const ObjectPtr& object, bool gone) {
    drivers_.apply(object, gone);
    pools_.apply(object, gone);
    if (object->kind == kube::daemon_sets) nodes_.apply_daemon_set(*object, gone);
    // These decide whether OpenShift's nodes are pooled by RHCOS version, so every offer of a pool is void.
    if (object->kind == kube::cluster_versions || object->kind == kube::image_streams) drivers_.read_again();
  }

  FleetChanges resolve() {
    const Drivers::Changes read = drivers_.read();
    if (read.in_force) pools_.set_drivers(drivers_.in_force());
    pools_.set_container_runtime(nodes_.container_runtime());

    const ConflictChange conflict = claim_nodes(read);
    const Routed routed = route_nodes(/*all=*/read.in_force || conflict.freeze);

    const bool redo_pools = pools_.needs_update() || routed.counts.pool_usage || conflict.any;
    Pools::Changes pool_changes = redo_pools ? update_pools() : Pools::Changes{};

    const bool redo_views = redo_pools || read.rollout_policies;
    const bool new_driver_views = redo_views && drivers_.update_views(summary_.conflict, pools_.by_driver());

    const Nodes::Scope to_assign = all_nodes_if(routed.all || pool_changes.views || new_driver_views);
    Nodes::Assigned assigned = nodes_.assign(to_assign, routing_inputs(), drivers_.views());

    FleetChanges changes{.nodes = std::move(assigned.changed),
                         .nodes_gone = std::move(assigned.gone),
                         .pools = std::move(pool_changes.changed),
                         .pools_gone = std::move(pool_changes.gone),
                         .rollout_policies = read.rollout_policies};
    if (redo_views || read.statuses || routed.counts.gpu_nodes) add_findings(changes);
    update_summary();
    return changes;
  }

 private:
  friend class Fleet;

  struct ConflictChange {
    bool any = false;
    bool freeze = false;
  };
  struct Routed {
    bool all = false;
    Nodes::Recount counts;
  };

  ConflictChange claim_nodes(const Drivers::Changes& read) {
    bool new_rules = false;
    if (read.in_force) {
      Claims now = drivers_.settings().mode == Mode::nvidia_driver ? Claims(drivers_.in_force()) : Claims();
      new_rules = !now.same_rules(claims_);
      if (new_rules) claims_ = std::move(now);
    }
    const bool new_claims = nodes_.classify(all_nodes_if(new_rules || read.settings), drivers_.settings(), claims_);
    if (!new_rules && !new_claims) return {};

    // The messages name a node, and so may change with every node event. Only the freeze concerns other nodes.
    const OwnershipConflict before = std::exchange(summary_.conflict, claims_.conflict());
    return {.any = before != summary_.conflict, .freeze = before.freeze != summary_.conflict.freeze};
  }

  Routed route_nodes(bool all) {
    const auto route = [this](Nodes::Scope scope) {
      return nodes_.route(scope, routing_inputs(), [this](const PoolRequest& request) -> const PoolOffer& {
        return pools_.offer(request, nodes_of_pools_);
      });
    };
    Routed routed{.all = pools_.take_directory_change() || all};
    routed.counts = route(all_nodes_if(routed.all));
    // An offer has given a driver to a DaemonSet that had none. The nodes that are leaving it must hear of that too.
    if (pools_.take_directory_change()) {
      route(Nodes::Scope::all);
      routed = {.all = true, .counts = {.pool_usage = true, .gpu_nodes = true}};
    }
    return routed;
  }

  Pools::Changes update_pools() {
    return pools_.update({.mode = drivers_.settings().mode,
                          .cluster_policy_uid = drivers_.cluster_policy_uid(),
                          .owners_frozen = routing_inputs().frozen(),
                          .drivers_in_conflict = summary_.conflict.involved},
                         nodes_of_pools_);
  }

  void add_findings(FleetChanges& changes) {
    auto earlier = std::exchange(findings_, {});
    for (DriverFindings& findings : drivers_.findings(summary_.conflict, pools_.by_driver(), nodes_.gpu_nodes())) {
      const std::string uid = findings.source->uid;
      const auto before = earlier.extract(uid);
      if (!before || before.mapped() != findings) changes.drivers.push_back(findings);
      findings_[uid] = std::move(findings);
    }
    for (const auto& [uid, findings] : earlier) changes.drivers_gone.push_back(uid);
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
  const NodesOfPools nodes_of_pools_{nodes_.pool_usage(), std::bind_front(&Nodes::all_run, &nodes_),
                                     std::bind_front(&Nodes::pods_under_name, &nodes_),
                                     std::bind_front(&Nodes::first_with_taint, &nodes_)};
  std::map<std::string, DriverFindings> findings_;  // as last returned, by UID
  FleetSummary summary_;
};

Fleet::Fleet(std::string operator_namespace, std::string manager_image)
    : stages_(std::make_unique<Stages>(std::move(operator_namespace), std::move(manager_image))) {}

Fleet::~Fleet() = default;

void Fleet::set_policy_images(PolicyImages images) {
  stages_->drivers_.set_policy_images(std::move(images));
}

void Fleet::apply(const Update& update) {
  std::visit([&](const auto& object) { stages_->apply(object, update.gone); }, update.object);
}

FleetChanges Fleet::resolve() {
  return stages_->resolve();
}

void Fleet::roll_back(const std::string& driver, const SpecHash& spec_hash) {
  stages_->pools_.roll_back(driver, spec_hash);
}

void Fleet::set_removing_gate(const Object& daemon_set) {
  stages_->pools_.set_removing_gate(daemon_set);
}

void Fleet::set_refusal(const std::string& pool, const DaemonSetWrite& write, const std::string& cause) {
  stages_->pools_.set_refusal(pool, write, cause);
}

void Fleet::set_driver_ready(const std::string& uid, bool ready) {
  stages_->drivers_.set_ready(uid, ready);
}

const FleetSummary& Fleet::summary() const {
  return stages_->summary_;
}

std::vector<DriverViewPtr> Fleet::drivers() const {
  return stages_->drivers_.views();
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
