#include "actors/shell.hpp"

namespace gpufleet::actors {
namespace {

/// Keeps one driver's queue and slots. It writes nothing.
class UpgradeLogic {
 public:
  UpgradeLogic(Self<UpgradeActor> self, ContextPtr context, RolloutActor rollout)
      : self_(self), context_(std::move(context)), rollout_(std::move(rollout)), reannounce_(context_->transport) {}
  ~UpgradeLogic() {
    if (budget_.driver()) context_->metrics.remove_driver(budget_.driver()->id);
  }
  UpgradeLogic(const UpgradeLogic&) = delete;
  UpgradeLogic& operator=(const UpgradeLogic&) = delete;

  void on(Roster roster) {
    if (roster.driver != budget_.driver()) announced_.clear();
    budget_.set_driver(std::move(roster.driver));
    if (!governed()) blocked_ = {};
    for (const auto& node : roster.expected) budget_.expect(node);
    if (roster.status != status_) progress_ = {};
    status_ = std::move(roster.status);
    changed();
  }

  void on(Report message) {
    const rules::Node& node = *message.report.node;
    budget_.record(message.report);
    Link& link = links_[node.uid];
    link.actor = message.sender;
    if (!message.report.wants_slot) link.told = 0;
    if (message.report.wants_slot && link.told == 0) untold_.emplace(node.name, node.uid);
    if (governed()) tell(rollout_, std::move(message));
    changed();
  }

  void on(Departure departure) {
    budget_.forget(departure.node);
    links_.erase(departure.node.uid);
    tell(rollout_, std::move(departure));  // even if not governed now: it may hold a report from when it was
    changed();
  }

  void on(const Permit& permit) {
    const std::string& uid = permit.node.uid;
    if (fresh_ && budget_.admits(uid) && budget_.entries().at(uid).report.epoch == permit.node.epoch) {
      grant(uid);
    } else {
      tell(rollout_, PermitRefused{budget_.driver()->id, uid});
    }
    changed();
  }

  void on(Blocked blocked) {
    for (const auto* exceptions : {&blocked_.by_node, &blocked.by_node}) {
      for (const auto& [uid, reason] : *exceptions) {
        const auto entry = budget_.entries().find(uid);
        if (entry != budget_.entries().end()) untold_.emplace(entry->second.report.node->name, uid);
      }
    }
    blocked_ = std::move(blocked);
    changed();
  }

  void on(AwaitQuiet request) {
    awaiting_quiet_.push_back(std::move(request.quiet));
    changed();
  }

  void on(Freshness freshness) {
    fresh_ = freshness.fresh;
    changed();
  }

 private:
  struct Link {
    NodeActor actor;
    std::size_t told = 0;  // hash of the reason that it has been given
  };

  bool governed() const { return budget_.driver() && budget_.driver()->limits.governed; }

  void changed() {
    flush_.request(self_, [this] { settle(); });
  }

  void settle() {
    if (!budget_.complete()) return;
    if (budget_.quiet()) {
      for (const auto& quiet : std::exchange(awaiting_quiet_, {})) quiet();
    }
    while (const rules::NodeReport* next = fresh_ && !governed() ? budget_.next() : nullptr) grant(next->node->uid);
    if (fresh_) explain();
    publish();
  }

  void grant(const std::string& uid) {
    budget_.grant(uid);
    Link& link = links_.at(uid);
    link.told = 0;
    tell(link.actor, Grant{budget_.driver()->id, budget_.entries().at(uid).report.epoch});
  }

  std::string reason() const { return governed() ? blocked_.reason : budget_.shortage(); }

  void explain() {
    if (budget_.queue().empty()) announced_.clear();
    if (announced_.empty() && !budget_.queue().empty()) {
      announce();
    } else if (announced_ == reason() || budget_.queue().empty()) {
      reannounce_.clear();
    } else if (!reannounce_.is_set()) {
      // A new reason costs a write for every queued node, so the longer the queue, the longer it must have held.
      reannounce_.set(self_, std::chrono::seconds(1) + Duration(20) * budget_.queue().size(), [this] {
        announced_.clear();
        changed();
      });
    }
    for (const auto& node : std::exchange(untold_, {})) {
      if (!budget_.queue().contains(node)) continue;
      const auto exception = blocked_.by_node.find(node.second);
      const std::string& text = exception != blocked_.by_node.end() ? exception->second : announced_;
      Link& link = links_.at(node.second);
      const std::size_t hash = std::hash<std::string>{}(text);
      if (!text.empty() && std::exchange(link.told, hash) != hash) tell(link.actor, Wait{text});
    }
  }

  void announce() {
    announced_ = reason();
    if (!announced_.empty()) untold_ = budget_.queue();
  }

  void publish() {
    rules::Progress progress{budget_.driver(), budget_.counts(), budget_.queue().empty() ? "" : reason()};
    if (progress == progress_) return;
    progress_ = std::move(progress);
    context_->metrics.set_driver(budget_.driver()->id, {.counts = budget_.counts(),
                                                        .auto_upgrade = budget_.driver()->policy.auto_upgrade,
                                                        .slots_allowed = budget_.slots_allowed(),
                                                        .unavailable_allowed = budget_.unavailable_allowed(),
                                                        .slots_free = budget_.slots_free()});
    tell(status_, Progressed{progress_});
  }

  Self<UpgradeActor> self_;
  ContextPtr context_;
  RolloutActor rollout_;
  DriverActor status_;
  rules::UpgradeBudget budget_;
  std::unordered_map<std::string, Link> links_;
  bool fresh_ = false;
  std::vector<std::function<void()>> awaiting_quiet_;
  rules::Progress progress_;

  Blocked blocked_;
  std::string announced_;
  rules::UpgradeBudget::Queue
      untold_;  // in the order of the queue, so that a node's write is done before its turn comes
  Alarm reannounce_;
  Flush flush_;
};

}  // namespace

UpgradeActor spawn_upgrade(const ContextPtr& context, const RolloutActor& rollout) {
  return spawn_shell<UpgradeLogic, UpgradeActor>(context->system, OnFault::exit, context, rollout);
}

}  // namespace gpufleet::actors
