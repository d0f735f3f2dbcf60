// The one actor for all RolloutPolicies. It permits the slots of governed drivers and writes the policies' status.

#include "actors/rollout_writer.hpp"
#include "kube/model/resource.hpp"
#include "rules/rollout/rollout.hpp"

namespace gpufleet::actors {
namespace {

namespace rollout = rules::rollout;

constexpr Duration rollout_status_delay = std::chrono::seconds(1);
/// A refusal means that the upgrade actor knows something newer, which is on its way here.
constexpr Duration pause_after_refused_permit = std::chrono::milliseconds(100);

metrics::RolloutFigures rollout_figures(const rollout::PolicyStatus& status) {
  metrics::RolloutFigures figures;
  for (const auto& block : status.blocked_by) {
    figures.blocked_nodes[block.reason] += block.nodes;
    figures.halted = figures.halted || block.reason == rollout::reason::halted;
    figures.rolled_back = figures.rolled_back || block.reason == rollout::reason::rolled_back;
  }
  for (const auto& driver : status.drivers) {
    if (driver.record.stage > 0) figures.stage[driver.name] = std::min(driver.record.stage, driver.stages);
  }
  return figures;
}

class RolloutKeeper {
 public:
  RolloutKeeper(Self<RolloutActor> self, ContextPtr context, OwnershipActor ownership)
      : self_(self),
        context_(std::move(context)),
        ownership_(std::move(ownership)),
        deadline_(context_->transport),
        publication_(context_->transport),
        refusal_(context_->transport) {}

  void on(const RolloutInputs& inputs) {
    std::vector<rollout::Governed> drivers;
    std::map<std::string, Upgrader> upgraders;
    for (const auto& governed : inputs.drivers) {
      drivers.push_back({governed.driver, governed.expected});
      Upgrader& known = upgraders_[governed.driver->id];
      if (known.actor != governed.upgrader) known = {governed.upgrader, std::nullopt};
      upgraders[governed.driver->id] = std::move(known);
    }
    upgraders_ = std::move(upgraders);
    rollout_.set_inputs(inputs.policies, drivers);
    keep_writers(inputs.policies);
    watch_workloads();
    decide_soon();
  }
  void on(const Report& message) {
    rollout_.record(message.driver, message.report, context_->transport.wall_now());
    decide_soon();
  }
  void on(const Departure& message) {
    rollout_.forget(message.driver, message.node);
    decide_soon();
  }
  void on(const PermitRefused& message) {
    rollout_.revoke(message.driver, message.uid);
    if (!refusal_.is_set()) refusal_.set(self_, pause_after_refused_permit, [this] { decide(); });
  }
  void on(Freshness message) {
    fresh_ = message.fresh;
    decide_soon();
  }
  void on(const Ping& /*ping*/) {}

 private:
  struct Upgrader {
    UpgradeActor actor;
    std::optional<rollout::Waiting> told;
  };

  void keep_writers(const std::vector<rules::ObjectPtr>& policies) {
    auto former = std::exchange(writers_, {});
    for (const auto& policy : policies) {
      const auto stored = [this, name = policy->name](const Json& status) {
        rollout_.set_stored(name, rollout::read_policy_status(status));
        decide_soon();
      };
      const auto known = former.find(policy->name);
      if (known == former.end() || known->second->policy()->uid != policy->uid) {
        writers_[policy->name] = std::make_shared<RolloutStatusWriter>(self_, context_, policy, stored);
        continue;
      }
      if (known->second->observe(policy)) stored(at(policy->body, {"status"}));
      writers_.insert(former.extract(known));
    }
    for (const auto& [name, writer] : former) context_->metrics.remove_rollout(name);
  }

  void watch_workloads() {
    const auto filter = rollout_.workload_filter();
    if (filter == filter_) return;
    filter_ = filter;
    workloads_.reset();
    rollout_.drop_workloads();
    const auto watch = ++workload_watches_;
    if (!filter) return;
    informers::FleetWorkloads::Sink sink;
    sink.keep = [wanted = *filter](const rules::Workload& pod) { return wanted.keeps(pod); };
    sink.changes = self_.later([this, watch](const std::vector<informers::FleetWorkloads::Change>& changes) {
      if (watch != workload_watches_) return;
      for (const auto& change : changes) rollout_.set_workload(change.workload, change.gone);
      decide_soon();
    });
    sink.freshness = self_.later([this, watch](bool fresh) {
      if (watch != workload_watches_) return;
      rollout_.set_workloads_fresh(fresh);
      decide_soon();
    });
    workloads_ = std::make_unique<informers::FleetWorkloads>(context_->transport, context_->metrics, std::move(sink));
  }

  void decide_soon() {
    if (!writers_.empty()) flush_.request(self_, [this] { decide(); });
  }

  void decide(bool publish_now = false) {
    const WallTime now = context_->transport.wall_now();
    rollout_.set_fresh(fresh_ && !refusal_.is_set());
    const auto decisions = rollout_.decide(now);
    for (const auto& permit : decisions.permits) {
      tell(upgraders_.at(permit.driver).actor, Permit{{permit.node->uid, permit.epoch}});
    }
    for (const auto& driver : decisions.roll_backs) tell(ownership_, RollBack{driver->id, driver->spec_hash});
    for (const auto& notice : decisions.events) announce(*notice.policy, notice.event);
    wake_at(decisions.wake, now);
    if (publish_now || decisions.store_now) publish_statuses(now);
    publish_reasons(now, publish_now);
    if (!publish_now && !publication_.is_set()) {
      publication_.set(self_, rollout_status_delay, [this] { decide(true); });
    }
  }

  void wake_at(const std::optional<WallTime>& time, WallTime now) {
    if (time == wake_ && deadline_.is_set()) return;
    wake_ = time;
    deadline_.clear();
    if (time) deadline_.set(self_, *time - now, [this] { decide(); });
  }

  void announce(const rules::Object& policy, const rules::Event& event) const {
    spdlog::log(event.warning ? spdlog::level::warn : spdlog::level::info, "RolloutPolicy {}: {}: {}", policy.name,
                event.reason, event.message);
    const auto resource = rules::rollout_policies;
    context_->emit({std::string(resource.api_version), std::string(resource.kind), policy.name, policy.uid}, event);
  }

  void publish_statuses(WallTime now) {
    for (const auto& [name, writer] : writers_) {
      const auto status = rollout_.status(name, now);
      if (!status) continue;
      context_->metrics.set_rollout(name, rollout_figures(*status));
      writer->want(rollout::policy_status_json(*status));
    }
  }

  /// A driver's first reason goes at once. Changes wait for the delay, since each costs a write to every queued node.
  void publish_reasons(WallTime now, bool changes_too) {
    for (auto& [driver, upgrader] : upgraders_) {
      if (upgrader.told && !changes_too) continue;
      auto waiting = rollout_.waiting(driver, now);
      if (!waiting || waiting == upgrader.told) continue;
      tell(upgrader.actor, Blocked{waiting->reason, waiting->by_node});
      upgrader.told = std::move(waiting);
    }
  }

  Self<RolloutActor> self_;
  ContextPtr context_;
  OwnershipActor ownership_;
  rollout::Rollout rollout_;
  std::map<std::string, Upgrader> upgraders_;                            // by driver id
  std::map<std::string, std::shared_ptr<RolloutStatusWriter>> writers_;  // by policy name
  std::optional<rollout::WorkloadFilter> filter_;
  std::unique_ptr<informers::FleetWorkloads> workloads_;
  std::uint64_t workload_watches_ = 0;  // tells the present watch's messages from a former one's
  bool fresh_ = false;
  Flush flush_;
  std::optional<WallTime> wake_;
  Alarm deadline_;
  Alarm publication_;
  Alarm refusal_;
};

}  // namespace

RolloutActor spawn_rollout(const ContextPtr& context, const OwnershipActor& ownership) {
  return spawn_shell<RolloutKeeper, RolloutActor>(context->system, OnFault::exit, context, ownership);
}

}  // namespace gpufleet::actors
