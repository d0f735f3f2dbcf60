#include "actors/shell.hpp"

namespace gpufleet::actors {
namespace {

/// Puts all watch events into one order, resolves them through rules::Fleet and tells each actor what concerns it.
/// It starts and ends those actors, and writes nothing.
class OwnershipLogic {
 public:
  OwnershipLogic(Self<OwnershipActor> self, ContextPtr context, SupportActor support)
      : self_(self),
        context_(std::move(context)),
        support_(std::move(support)),
        fleet_(context_->operator_namespace, context_->manager_image) {}

  ~OwnershipLogic() {
    for (const auto& [uid, actor] : nodes_) dismiss(actor);
    for (const auto& [id, actor] : *upgraders_) dismiss(actor);
    for (const auto& [uid, actor] : drivers_) dismiss(actor);
    for (const auto& [name, pool] : pools_) dismiss(pool.actor);
    dismiss(rollout_);
  }
  OwnershipLogic(const OwnershipLogic&) = delete;
  OwnershipLogic& operator=(const OwnershipLogic&) = delete;

  void on(const Updates& message) {
    for (const auto& update : message.updates) fleet_.apply(update);
    changed();
  }

  void on(Freshness freshness) {
    fresh_ = freshness.fresh;
    if (fresh_) return changed();
    if (std::exchange(granting_, false)) tell_freshness();
  }

  void on(const PoolAtRest& message) {
    const auto pool = pools_.find(message.plan->name);
    if (pool == pools_.end() || pool->second.plan != message.plan) return;
    fleet_.set_writing(pool->first, false);
    changed();
  }

  void on(const PoolRefused& message) {
    fleet_.set_refusal(message.plan->name, message.plan->write, message.cause);
    changed();
  }

  void on(const DriverReady& message) {
    fleet_.set_driver_ready(message.uid, message.ready);
    changed();
  }

  void on(const RollBack& message) {
    fleet_.roll_back(message.driver, message.spec_hash);
    changed();
  }

  void on(Ping ping) { tell(rollout_, std::move(ping)); }

 private:
  struct Pool {
    DaemonSetActor actor;
    rules::DaemonSetChangePtr plan;
  };
  using Expected = std::map<std::string, std::vector<rules::NodeEpoch>>;  // by driver

  void changed() {
    flush_.request(self_, [this] { resolve(); });
  }

  void resolve() {
    // Half a view is worse than an old one: half the drivers would hand the fleet to the default.
    if (!fresh_) return;
    if (!rollout_) rollout_ = spawn_rollout(context_, self_.handle());
    rules::FleetChanges changes = fleet_.resolve();

    // The order matters. A budget must expect a node before that node reports, and before a DaemonSet asks for quiet.
    update_drivers(changes);
    Expected expected;
    std::vector<Situation> situations;
    situations.reserve(changes.nodes.size());
    for (auto& change : changes.nodes) situations.push_back(situation_of(change, expected));
    send_rosters(changes, expected);
    for (const auto& node : changes.nodes_gone) {
      if (const auto gone = nodes_.extract(node->uid)) tell(gone.mapped(), Retire{});
    }
    for (auto& situation : situations) {
      NodeActor& actor = nodes_[situation.facts.node->uid];
      if (!actor) actor = spawn_node(context_);
      tell(actor, std::move(situation));
    }
    update_pools(changes);
    if (!std::exchange(granting_, true)) tell_freshness();
    export_figures(!changes.pools.empty() || !changes.pools_gone.empty());
  }

  void tell_freshness() const {
    tell(rollout_, Freshness{granting_});
    for (const auto& [id, actor] : *upgraders_) tell(actor, Freshness{granting_});
    for (const auto& [uid, actor] : nodes_) tell(actor, Freshness{granting_});
  }

  void update_drivers(const rules::FleetChanges& changes) {
    if (changes.drivers.empty() && changes.drivers_gone.empty()) return;
    for (const auto& uid : changes.drivers_gone) dismiss(drivers_.extract(uid).mapped());
    for (const auto& plan : changes.drivers) {
      DriverActor& actor = drivers_[plan.source->uid];
      if (!actor) actor = spawn_driver(context_, self_.handle());
      tell(actor, Planned{plan});
    }
    UpgradeActors now;
    for (const auto& view : fleet_.drivers()) {
      const auto known = upgraders_->find(view->id);
      now[view->id] = known != upgraders_->end() ? known->second : spawn_upgrade(context_, rollout_);
      if (known == upgraders_->end()) tell(now[view->id], Freshness{granting_});
    }
    for (const auto& [id, actor] : *upgraders_) {
      if (now.contains(id)) continue;
      dismiss(actor);
      views_.erase(id);
    }
    if (now != *upgraders_) upgraders_ = std::make_shared<const UpgradeActors>(std::move(now));
  }

  Situation situation_of(rules::FleetChanges::NodeChange& change, Expected& expected) const {
    Situation situation{std::move(change.facts), upgraders_, {}};
    // After a gap in a watch, no slot is granted until all that changed in it has been counted.
    if (!change.reassigned && granting_) return situation;
    const rules::Assignment& assignment = situation.facts.assignment;
    for (const auto* driver : {assignment.driver.get(), assignment.slot_owner.get(), change.former_driver.get()}) {
      auto& ids = situation.expected_by;
      if (driver == nullptr || !upgraders_->contains(driver->id)) continue;
      if (std::find(ids.begin(), ids.end(), driver->id) != ids.end()) continue;
      ids.push_back(driver->id);
      expected[driver->id].push_back({situation.facts.node->uid, situation.facts.epoch});
    }
    return situation;
  }

  void send_rosters(const rules::FleetChanges& changes, Expected& expected) {
    const bool drivers_changed = !changes.drivers.empty() || !changes.drivers_gone.empty();
    if (expected.empty() && !drivers_changed && !changes.rollout_policies) return;
    const auto views = fleet_.drivers();
    RolloutInputs inputs{fleet_.rollout_policies(), {}};
    if (changes.rollout_policies || !inputs.policies.empty()) {
      for (const auto& view : views) {
        if (view->limits.governed) inputs.drivers.push_back({view, upgraders_->at(view->id), expected[view->id]});
      }
      tell(rollout_, std::move(inputs));
    }
    for (const auto& view : views) {
      auto& nodes = expected[view->id];
      if (std::exchange(views_[view->id], view) == view && nodes.empty()) continue;
      tell(upgraders_->at(view->id), Roster{view, std::move(nodes), drivers_.at(view->uid)});
    }
  }

  void update_pools(const rules::FleetChanges& changes) {
    for (const auto& plan : changes.pools) {
      if (std::find(changes.pools_gone.begin(), changes.pools_gone.end(), plan->name) != changes.pools_gone.end())
        continue;
      Pool& pool = pools_[plan->name];
      if (!pool.actor) pool.actor = spawn_daemon_set(context_, self_.handle(), support_);
      pool.plan = plan;
      if (plan->write.changes_template) fleet_.set_writing(plan->name, true);
      const auto upgrader = upgraders_->find(plan->driver);
      tell(pool.actor, PoolPlanned{plan, upgrader != upgraders_->end() ? upgrader->second : UpgradeActor{}});
    }
    for (const auto& name : changes.pools_gone) {
      if (const auto gone = pools_.extract(name)) dismiss(gone.mapped().actor);
      tell(support_, Ensure{name, nullptr, nullptr});
    }
  }

  void export_figures(bool pools_changed) {
    if (pools_changed) dtk_ = fleet_.dtk();
    const rules::FleetSummary& summary = fleet_.summary();
    const metrics::ClusterFigures figures{
        .gpu_nodes = summary.gpu_nodes,
        .unowned_nodes = summary.unowned_nodes,
        .conflicting_nodes = summary.conflicting_nodes,
        .ownership_failed = summary.conflict.freeze != rules::OwnershipConflict::Freeze::none,
        .has_feature_labels = summary.has_feature_labels,
        .openshift = dtk_.openshift,
        .dtk_wanted = dtk_.wanted,
        .dtk_image_stream_missing = dtk_.image_stream_missing,
        .dtk_rhcos_tags_missing = dtk_.rhcos_tags_missing,
        .dtk_nfd_too_old = dtk_.nfd_too_old,
        .dtk_image_stream_broken = dtk_.image_stream_broken};
    if (std::exchange(figures_, figures) != figures) context_->metrics.set_cluster(figures);
  }

  Self<OwnershipActor> self_;
  ContextPtr context_;
  SupportActor support_;
  RolloutActor rollout_;
  rules::Fleet fleet_;
  bool fresh_ = false;
  bool granting_ = false;  // the budgets have been told that all is fresh
  Flush flush_;

  std::map<std::string, NodeActor> nodes_;      // by UID
  std::map<std::string, DriverActor> drivers_;  // by UID
  std::shared_ptr<const UpgradeActors> upgraders_ = std::make_shared<const UpgradeActors>();
  std::map<std::string, rules::DriverViewPtr> views_;  // as last sent to those
  std::map<std::string, Pool> pools_;

  rules::DriverToolkitFacts dtk_;
  std::optional<metrics::ClusterFigures> figures_;
};

}  // namespace

OwnershipActor spawn_ownership(const ContextPtr& context, const SupportActor& support) {
  return spawn_shell<OwnershipLogic, OwnershipActor>(context->system, OnFault::exit, context, support);
}

}  // namespace gpufleet::actors
