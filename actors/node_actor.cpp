#include "actors/node_pods.hpp"
#include "kube/model/resource.hpp"
#include "rules/model/names.hpp"
#include "rules/model/upgrade_record.hpp"
#include "rules/upgrade/slot_claim.hpp"

namespace gpufleet::actors {
namespace {

using rules::UpgradeState;

UpgradeState state_of(const rules::Node& node) {
  return node.upgrade_state();
}

/// The only writer of one Node, with one request at a time. rules::next_step decides; this sends and reports.
class NodeLogic {
 public:
  NodeLogic(Self<NodeActor> self, ContextPtr context)
      : self_(self), context_(std::move(context)), alarm_(context_->transport) {}

  void on(Situation situation) {
    if (situation.facts.epoch != facts_.epoch) claim_.set_granted(false);
    just_joined_ = !facts_.node && situation.facts.epoch > 1;
    upgraders_ = std::move(situation.upgraders);
    for (const auto& driver : situation.expected_by) claim_.owe(driver);
    rules::NodePtr node = std::exchange(situation.facts.node, facts_.node);
    facts_ = std::move(situation.facts);
    adopt(std::move(node));
    mark_deleted_pod();
    act();
  }

  void on(const Grant& grant) {
    claim_.receive_grant(grant.driver, grant.epoch == facts_.epoch);
    act();
  }

  void on(Freshness freshness) {
    watches_current_ = freshness.fresh;
    if (rules::in_flight(state_of(*facts_.node))) act();
  }

  void on(Wait wait) {
    queue_reason_ = std::move(wait.reason);
    act();
  }

  void on(Retire /*gone*/) {
    for (const auto& driver : claim_.drivers()) depart(driver, std::numeric_limits<std::uint64_t>::max());
    self_.quit();
  }

 private:
  SteadyTime now() const { return context_->transport.steady_now(); }

  void adopt(rules::NodePtr node) {
    // At an equal version the informer's copy wins: heartbeats advance only that one.
    if (facts_.node && node->version < facts_.node->version) return;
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

  void act() {
    try {
      if (!busy_) proceed();
    } catch (const std::exception& fault) {
      // The report below must go out, or the driver's other nodes would wait for it.
      spdlog::critical("internal error at node {}: {}", facts_.node->name, fault.what());
      pause();
      wake_in(resume_at_ - now());
    }
    report();
  }

  void proceed() {
    const bool unsettled = claim_.has_open_write(*facts_.node);
    alarm_.clear();
    if (now() < resume_at_) {
      claim_.set_granted(false);
      return wake_in(resume_at_ - now());
    }
    if (!doomed_pod_) return take_step(unsettled);
    rules::NodeStep explanation{rules::NodeEdit(facts_.node)};
    if (!deletion_error_.empty()) explanation.edit.set_reason(deletion_error_);
    explanation.edit.empty() ? delete_pod() : patch_node(explanation);
  }

  void wake_in(Duration delay) {
    alarm_.set(self_, delay, [this] { act(); });
  }

  void take_step(bool unsettled) {
    rules::NodeContext known{.now = context_->transport.wall_now(),
                             .watches_current = watches_current_,
                             .granted = claim_.use_grant(),
                             .deletion_error = deletion_error_};
    known.queue_reason = now() < ask_again_at_ ? admission_error_ : queue_reason_;
    known.undecided_for = now() - undecided_since_.value_or(now());
    if (pods_) pods_->describe_to(known);
    rules::NodeStep step = rules::next_step(facts_, known);
    undecided_since_ = step.undecided ? std::optional(undecided_since_.value_or(now())) : std::nullopt;

    // Only another write makes certain that one with an unknown outcome will not apply later.
    if (unsettled && step.edit.empty()) step.edit.set_reason("retrying since " + format_time(known.now));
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
    deletion_error_.clear();
    if (now() < ask_again_at_) return wake_in(ask_again_at_ - now());
    if (step.wake_at) wake_in(*step.wake_at - known.now);
  }

  template <class Done>
  void request(kube::Request request, kube::Lane lane, Done done) {
    busy_ = true;
    auto resume = self_.later([this, done](const kube::Response& response, const rules::NodePtr& node) {
      busy_ = false;
      done(response, node);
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
    const auto earlier = claim_.open(step);
    const bool pressing = flew || flies || std::exchange(just_joined_, false) || step.read != rules::PodRead::none;
    request({.method = "PATCH",
             .path = kube::nodes.path({}, facts_.node->name) + "?fieldManager=gpufleet",
             .body = to_text(step.edit.patch()),
             .content_type = kube::merge_patch_type},
            pressing ? kube::Lane::urgent : kube::Lane::bulk,
            [this, earlier, admits, event = step.event, before = facts_.node, epoch = facts_.epoch](
                const kube::Response& response, const rules::NodePtr& answer) {
              if (!response.unknown()) claim_.restore(earlier);
              if (response.status == 409) {
                claim_.set_granted(admits && epoch == facts_.epoch);  // it keeps its turn
                return read_node();
              }
              if (!response.ok())
                return admits ? on_admission_failed(response) : on_failure("update the node", response);
              if (admits) admission_failures_ = 0;
              if (adopt_answer(answer)) announce(*before, event);
            });
  }

  void read_node() {
    request({.path = kube::nodes.path({}, facts_.node->name)}, kube::Lane::urgent,
            [this](const kube::Response& response, const rules::NodePtr& answer) {
              response.ok() ? static_cast<void>(adopt_answer(answer)) : on_failure("read the node", response);
            });
  }

  bool adopt_answer(const rules::NodePtr& answer) {
    if (!answer || answer->uid != facts_.node->uid) {
      pause();  // it was replaced under its name, and Retire is on its way
      return false;
    }
    failures_ = 0;
    if (answer->version > facts_.node->version) adopt(answer);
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
    const auto* record = before.annotations.upgrade_record();
    if (!record) return;
    if (state == UpgradeState::failed) context_->metrics.upgrade_failed(record->slot);
    if (!rules::in_flight(state))
      context_->metrics.upgrade_finished(record->slot, record->mode == rules::UpgradeRecord::Mode::in_place);
  }

  /// It is repeated until the outcome is certain, so that it cannot apply after the slot has gone.
  void delete_pod() {
    request({.method = "DELETE",
             .path = kube::pods.path(context_->operator_namespace, doomed_pod_->name),
             .body = to_text({{"preconditions", {{"uid", doomed_pod_->uid}}}})},
            kube::Lane::urgent, [this](const kube::Response& response, const rules::NodePtr& /*none*/) {
              const bool gone = response.ok() || response.status == 404 || response.status == 409;
              if (gone) deleted_pod_ = doomed_pod_->uid;
              mark_deleted_pod();
              deletion_unknown_ = !gone && (deletion_unknown_ || response.unknown());
              if (!deletion_unknown_) doomed_pod_ = nullptr;
              // With no answer the Node cannot be written either.
              const bool refused = !gone && response.status != 0;
              deletion_error_ = refused ? "cannot delete the driver pod: " + kube::describe(response) : "";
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

  void report() {
    const rules::NodeReport report =
        claim_.report(facts_, {.deleting_pod = doomed_pod_ != nullptr,
                               .backing_off = now() < std::max(resume_at_, ask_again_at_),
                               .blocking_pdb = pods_ ? std::optional(pods_->blocking_pdb()) : std::nullopt});
    if (!report.wants_slot) queue_reason_.clear();
    const std::string own = facts_.assignment.driver ? facts_.assignment.driver->id : "";
    const auto exists = [this](const std::string& driver) { return upgraders_->contains(driver); };
    for (auto& [driver, news] : claim_.notices(report, own, exists)) {
      news ? tell(upgraders_->at(driver), Report{driver, std::move(*news), self_.handle()})
           : depart(driver, facts_.epoch);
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
  rules::SlotClaim claim_;

  bool watches_current_ = true;
  std::string queue_reason_;
  std::optional<SteadyTime> undecided_since_;
  SteadyTime state_entered_;
  std::unique_ptr<NodePods> pods_;

  bool busy_ = false;
  bool just_joined_ = false;
  rules::PodPtr doomed_pod_;
  bool deletion_unknown_ = false;
  std::string deletion_error_;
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
