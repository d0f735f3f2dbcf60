#include "actors/node_pods.hpp"
#include "kube/paths.hpp"
#include "rules/flight.hpp"
#include "rules/names.hpp"

namespace gpufleet::actors {
namespace {

using rules::UpgradeState;

UpgradeState state_of(const rules::Node& node) {
  return rules::upgrade_state_from(node.labels.get(rules::label::upgrade_state));
}

/// The only writer of one Node, with one request at a time. rules::next_step decides; this sends and reports.
class NodeLogic {
 public:
  NodeLogic(Self<NodeActor> self, ContextPtr context)
      : self_(self), context_(std::move(context)), alarm_(context_->transport) {}

  void on(Situation situation) {
    if (situation.facts.epoch != facts_.epoch) granted_ = false;
    just_joined_ = !facts_.node && situation.facts.epoch > 1;
    upgraders_ = std::move(situation.upgraders);
    for (auto& driver : situation.expected_by) reported_[std::move(driver)].reset();
    rules::NodePtr node = std::exchange(situation.facts.node, facts_.node);
    facts_ = std::move(situation.facts);
    adopt(std::move(node));
    mark_deleted_pod();
    act();
  }

  void on(const Grant& grant) {
    granted_ = grant.epoch == facts_.epoch;
    if (granted_) slot_ = grant.driver;
    reported_[grant.driver].reset();
    act(grant.driver);
  }

  void on(Wait wait) {
    queue_reason_ = std::move(wait.reason);
    act();
  }

  void on(Retire /*gone*/) {
    for (const auto& [driver, last] : reported_) depart(driver, std::numeric_limits<std::uint64_t>::max());
    self_.quit();
  }

 private:
  /// A write that is under way, or whose outcome is unknown. It can apply only while the node has this version.
  struct OpenWrite {
    std::uint64_t version = 0;
    bool takes_slot = false;
    bool in_place = false;
  };

  SteadyTime now() const { return context_->transport.steady_now(); }

  void adopt(rules::NodePtr node) {
    // At an equal version the informer's copy wins: heartbeats advance only that one.
    if (facts_.node && node->version.get() < facts_.node->version.get()) return;
    if (!facts_.node || state_of(*node) != state_of(*facts_.node)) {
      if (facts_.node) context_->metrics.state_left(state_of(*facts_.node), now() - state_entered_);
      state_entered_ = now();
    }
    if (!node->unschedulable && pods_ && pods_->depth() != rules::PodRead::fresh) pods_.reset();
    facts_.node = std::move(node);
  }

  /// Our own deletion reaches the watch late.
  void mark_deleted_pod() {
    for (auto& pod : facts_.pods) {
      if (pod->uid != deleted_pod_ || pod->deleting) continue;
      auto marked = std::make_shared<rules::Pod>(*pod);
      marked->deleting = true;
      pod = std::move(marked);
    }
  }

  void act(const std::string& granter = {}) {
    if (!busy_) {
      if (open_write_ && open_write_->version != facts_.node->version.get()) open_write_.reset();
      alarm_.clear();
      if (now() < resume_at_) {
        granted_ = false;
        wake_in(resume_at_ - now());
      } else if (doomed_pod_) {
        delete_pod();
      } else {
        take_step();
      }
    }
    report(granter);
  }

  void wake_in(Duration delay) {
    alarm_.set(self_, delay, [this] { act(); });
  }

  void take_step() {
    rules::NodeContext known{.now = context_->transport.wall_now(), .granted = std::exchange(granted_, false)};
    known.queue_reason = now() < ask_again_at_ ? admission_error_ : queue_reason_;
    known.undecided_for = now() - undecided_since_.value_or(now());
    if (pods_) pods_->describe_to(known);
    rules::NodeStep step = rules::next_step(facts_, known);
    undecided_since_ = step.undecided ? std::optional(undecided_since_.value_or(now())) : std::nullopt;

    // Only another write makes certain that one with an unknown outcome will not apply later.
    if (open_write_ && step.edit.empty()) step.edit.set_reason("retrying since " + format_time(known.now));
    if (step.read == rules::PodRead::none || (pods_ && pods_->depth() != step.read)) pods_.reset();
    if (!step.edit.empty()) return patch_node(step);

    if (step.read != rules::PodRead::none && !pods_) {
      pods_ = std::make_unique<NodePods>(self_, context_, *facts_.node, step.read, [this] { act(); });
    } else if (pods_) {
      if (step.follow) pods_->follow();
      pods_->evict(step.evict);
    }
    if (step.delete_pod) {
      doomed_pod_ = step.delete_pod;
      return delete_pod();
    }
    if (now() < ask_again_at_) return wake_in(ask_again_at_ - now());
    if (step.wake_at) wake_in(*step.wake_at - known.now);
  }

  template <class Done>
  void request(kube::Request request, kube::Lane lane, Done done) {
    busy_ = true;
    auto resume = self_.later([this, done](const kube::Response& response, rules::NodePtr node) {
      busy_ = false;
      answered_ = std::move(node);
      done(response);
      answered_ = nullptr;
      act();
    });
    // An answer is decoded before it enters the mailbox: thousands may wait there, and each has 15 KB.
    const bool for_node = request.method != "DELETE";
    context_->gateway->send(std::move(request), lane, [resume, for_node](kube::Response response) {
      rules::NodePtr node;
      if (response.ok() && for_node) node = informers::decode_node(response.body).value_or(nullptr);
      if (response.ok()) std::string().swap(response.body);
      resume(std::move(response), std::move(node));
    });
  }

  void patch_node(const rules::NodeStep& step) {
    const bool flew = rules::in_flight(state_of(*facts_.node));
    const bool flies = rules::in_flight(step.edit.state());
    const bool admits = flies && !flew;
    const std::optional<OpenWrite> earlier = open_write_;
    open_write_ = {step.edit.version(), flies || (earlier && earlier->takes_slot),
                   step.in_place || (earlier && earlier->in_place)};
    const bool pressing = flew || flies || std::exchange(just_joined_, false) || step.read != rules::PodRead::none;
    request({.method = "PATCH",
             .path = kube::nodes.path({}, facts_.node->name) + "?fieldManager=gpufleet",
             .body = to_text(step.edit.patch()),
             .content_type = kube::merge_patch_type},
            pressing ? kube::Lane::urgent : kube::Lane::bulk,
            [this, earlier, admits, event = step.event, before = facts_.node,
             epoch = facts_.epoch](const kube::Response& response) {
              if (!response.unknown()) open_write_ = earlier;
              if (response.status == 409) {
                granted_ = admits && epoch == facts_.epoch;  // it keeps its turn
                return read_node();
              }
              if (!response.ok())
                return admits ? on_admission_failed(response) : on_failure("update the node", response);
              if (admits) admission_failures_ = 0;
              if (adopt_answer()) announce(*before, event);
            });
  }

  void read_node() {
    request({.path = kube::nodes.path({}, facts_.node->name)}, kube::Lane::urgent,
            [this](const kube::Response& response) {
              response.ok() ? static_cast<void>(adopt_answer()) : on_failure("read the node", response);
            });
  }

  bool adopt_answer() {
    if (!answered_ || answered_->uid != facts_.node->uid) {
      pause();  // it was replaced under its name, and Retire is on its way
      return false;
    }
    failures_ = 0;
    if (answered_->version.get() > facts_.node->version.get()) adopt(answered_);
    return true;
  }

  void announce(const rules::Node& before, const std::optional<rules::Event>& event) {
    const rules::Node& node = *facts_.node;
    const UpgradeState state = state_of(node);
    if (event) emit(*event);
    if (state == state_of(before) || !(rules::in_flight(state) || rules::in_flight(state_of(before)))) return;
    const std::string_view reason = node.annotations.get(rules::annotation::reason);
    spdlog::log(state == UpgradeState::failed ? spdlog::level::warn : spdlog::level::info, "node {}: {}{}{}", node.name,
                state == UpgradeState::none ? "back in service" : rules::name_of(state), reason.empty() ? "" : ": ",
                reason);
    const auto flight = rules::Flight::of(before);
    if (!flight) return;
    if (state == UpgradeState::failed) context_->metrics.upgrade_failed(flight->slot);
    if (!rules::in_flight(state))
      context_->metrics.upgrade_finished(flight->slot, flight->mode == rules::Flight::Mode::in_place);
  }

  /// It is repeated until the outcome is certain, so that it cannot apply after the slot has gone.
  void delete_pod() {
    request({.method = "DELETE",
             .path = kube::pods.path(context_->operator_namespace, doomed_pod_->name),
             .body = to_text({{"preconditions", {{"uid", doomed_pod_->uid}}}})},
            kube::Lane::urgent, [this](const kube::Response& response) {
              const bool gone = response.ok() || response.status == 404 || response.status == 409;
              if (gone) deleted_pod_ = doomed_pod_->uid;
              mark_deleted_pod();
              deletion_unknown_ = !gone && (deletion_unknown_ || response.unknown());
              if (!deletion_unknown_) doomed_pod_ = nullptr;
              if (!gone) on_failure("delete the driver pod", response);
            });
  }

  void on_admission_failed(const kube::Response& response) {
    if (response.status == 404 || response.status == 0) return on_failure("cordon the node", response);
    admission_error_ = "cannot cordon the node, and will try again: " + kube::describe(response);
    ask_again_at_ = now() + back_off(context_->transport, ++admission_failures_, std::chrono::minutes(5));
    if (admission_failures_ > 1) return;
    spdlog::warn("node {}: {}", facts_.node->name, admission_error_);
    emit({true, "DriverUpgradeDeferred", admission_error_});
  }

  void on_failure(std::string_view attempt, const kube::Response& response) {
    pause();
    // An unreachable server is reported once, by the informers, and not by every node.
    const bool news = failures_ == 1 && response.status != 0 && response.status != 404;
    spdlog::log(news ? spdlog::level::warn : spdlog::level::debug, "node {}: cannot {}: {}", facts_.node->name, attempt,
                kube::describe(response));
  }

  void pause() { resume_at_ = now() + back_off(context_->transport, ++failures_); }
  void emit(const rules::Event& event) { context_->emit({"v1", "Node", facts_.node->name, facts_.node->uid}, event); }

  rules::NodeReport make_report() {
    rules::NodeReport report = rules::report_of(facts_);
    if (pods_) blocking_budget_ = pods_->blocking_budget();
    if (report.holds_slot) {
      if (const auto flight = rules::Flight::of(*facts_.node)) slot_ = flight->slot;
      report.blocking_budget = blocking_budget_;
    }
    report.holds_slot |= granted_ || (open_write_ && open_write_->takes_slot);
    report.exposed |= (open_write_ && open_write_->in_place) || (doomed_pod_ && report.in_place);
    report.wants_slot &= now() >= std::max(resume_at_, ask_again_at_);
    if (!report.holds_slot) slot_ = blocking_budget_ = "";
    if (!report.wants_slot) queue_reason_.clear();
    return report;
  }

  /// Tells its own driver, and any other whose slot it holds or whose DaemonSet must wait for it.
  void report(const std::string& granter) {
    rules::NodeReport report = make_report();
    const std::string own = facts_.assignment.driver ? facts_.assignment.driver->id : "";
    for (const std::string* driver : {&own, &std::as_const(slot_)}) {
      if (!driver->empty()) reported_.try_emplace(*driver);
    }
    for (auto place = reported_.begin(); place != reported_.end();) {
      auto& [driver, last] = *place;
      const auto upgrader = upgraders_->find(driver);
      if (upgrader == upgraders_->end() || (driver != own && driver != slot_ && !report.exposed)) {
        depart(driver, facts_.epoch);
        place = reported_.erase(place);
        continue;
      }
      report.member = driver == own;
      report.answers_grant = driver == granter;
      if (last != report) tell(upgrader->second, Report{driver, last.emplace(report), self_.handle()});
      ++place;
    }
  }

  void depart(const std::string& driver, std::uint64_t epoch) {
    const auto upgrader = upgraders_->find(driver);
    if (upgrader != upgraders_->end()) tell(upgrader->second, Departure{driver, {facts_.node->uid, epoch}});
  }

  Self<NodeActor> self_;
  ContextPtr context_;
  rules::NodeFacts facts_;
  std::shared_ptr<const UpgradeActors> upgraders_;
  std::map<std::string, std::optional<rules::NodeReport>> reported_;  // by driver; unset if one is owed

  std::string slot_;  // the driver whose slot it has
  bool granted_ = false;
  std::string queue_reason_;
  std::string blocking_budget_;
  std::optional<SteadyTime> undecided_since_;
  SteadyTime state_entered_;
  std::unique_ptr<NodePods> pods_;

  rules::NodePtr answered_;  // the Node in the answer that is being handled
  bool busy_ = false;
  bool just_joined_ = false;
  std::optional<OpenWrite> open_write_;
  rules::PodPtr doomed_pod_;
  bool deletion_unknown_ = false;
  std::string deleted_pod_;

  int failures_ = 0;
  SteadyTime resume_at_;
  int admission_failures_ = 0;
  SteadyTime ask_again_at_;
  std::string admission_error_;
  Alarm alarm_;
};

}  // namespace

NodeActor spawn_node(const ContextPtr& context) {
  return spawn_shell<NodeLogic, NodeActor>(context->system, OnFault::carry_on, context);
}

}  // namespace gpufleet::actors
