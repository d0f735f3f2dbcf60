#include "actors/shell.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::actors {
namespace {

using Action = rules::DaemonSetWrite::Action;

/// How long the watch may take to show a write before it is sent again.
constexpr std::chrono::seconds echo_patience{20};

/// The only writer of one pool's DaemonSet.
class DaemonSetLogic {
 public:
  DaemonSetLogic(Self<DaemonSetActor> self, ContextPtr context, OwnershipActor ownership, SupportActor support)
      : self_(self),
        context_(std::move(context)),
        ownership_(std::move(ownership)),
        support_(std::move(support)),
        alarm_(context_->transport),
        forgive_(context_->transport) {}

  void on(PoolPlanned planned) {
    const rules::DaemonSetChangePtr before = std::exchange(plan_, std::move(planned.plan));
    upgrader_ = std::move(planned.upgrader);
    if (plan_->write != written_) written_ = {};
    if (!before || before->nodes_labelled != plan_->nodes_labelled) labelling_changed_ = now();
    if (!before || before->rendered != plan_->rendered) ask_for_support();
    act();
  }

 private:
  SteadyTime now() const { return context_->transport.steady_now(); }
  std::string path(std::string_view name) const { return kube::daemon_sets.path(context_->operator_namespace, name); }

  void ask_for_support() {
    support_outcome_.reset();
    tell(support_,
         Ensure{plan_->name, plan_->rendered, self_.later([this, asked = plan_->rendered](Result<void> outcome) {
                  if (asked != plan_->rendered) return;
                  support_outcome_ = std::move(outcome);
                  act();
                })});
  }

  bool wait_until(SteadyTime time) {
    if (now() >= time) return false;
    alarm_.set(self_, time - now(), [this] { act(); });
    return true;
  }

  void act() {
    if (busy_ || wait_until(retry_at_)) return;
    if (open_) return send();
    const rules::DaemonSetWrite& write = plan_->write;
    const bool behind = plan_->live && plan_->live->uid == stored_uid_ && plan_->live->generation < stored_generation_;
    if (behind) return;
    if (!write.changes_template) {
      quiet_ = nullptr;
      tell(ownership_, PoolAtRest{plan_});
    }
    if (write.action == Action::none || (write == written_ && wait_until(written_at_ + echo_patience))) return;
    if (!may_send()) return;
    open_ = plan_;
    send();
  }

  bool may_send() {
    const rules::DaemonSetWrite& write = plan_->write;
    if (write.action == Action::create || write.changes_template) {
      if (support_outcome_ && !*support_outcome_) refuse(plan_, support_outcome_->error().message());
      if (!support_outcome_ || !*support_outcome_) return false;
    }
    const auto wait = rules::wait_after_labelling(*plan_);
    if (!wait || wait_until(labelling_changed_ + *wait)) return false;
    return !write.changes_digest || is_quiet();
  }

  /// A pod that restarts in place must be made from the template whose digest was compared. The pool has had no target
  /// since this write was planned, so once its nodes are quiet they stay so.
  bool is_quiet() {
    if (!upgrader_) return true;
    if (!quiet_) {
      quiet_ = std::make_shared<bool>(false);
      tell(upgrader_, AwaitQuiet{self_.later([this, answer = quiet_] {
             *answer = true;
             act();
           })});
    }
    return *quiet_;
  }

  kube::Request request_for(const rules::DaemonSetChange& plan) const {
    const rules::DaemonSetWrite& write = plan.write;
    if (write.action == Action::create) {
      return {.method = "POST", .path = path({}) + "?fieldManager=gpufleet", .body = to_text(write.body)};
    }
    if (write.action == Action::orphan || write.action == Action::remove) {
      const Json options = {{"propagationPolicy", write.action == Action::orphan ? "Orphan" : "Background"},
                            {"preconditions", {{"uid", plan.live->uid}}}};
      return {.method = "DELETE", .path = path(plan.name), .body = to_text(options)};
    }
    return {.method = "PATCH",
            .path = path(plan.name) + "?fieldManager=gpufleet",
            .body = to_text(write.body),
            .content_type = kube::json_patch_type};
  }

  template <class Done>
  void request(kube::Request request, Done done) {
    busy_ = true;
    context_->gateway->send(std::move(request), kube::Lane::urgent,
                            self_.later([this, done](const kube::Response& response) {
                              busy_ = false;
                              done(response);
                              act();
                            }));
  }

  void send() {
    request(request_for(*open_), [this](const kube::Response& response) {
      const bool changes_template = open_->write.changes_template;
      if (response.ok()) return on_written(response);
      pause();
      if (kube::error_of(response).is_refusal()) return refuse(std::exchange(open_, nullptr), kube::describe(response));
      // A template that may yet be applied is sent until the outcome is certain, and then read back.
      if (!changes_template) open_ = nullptr;
      if (changes_template && response.status >= 400 && response.status < 500 && response.status != 429) read_back();
    });
  }

  void read_back() {
    request({.path = path(open_->name)}, [this](const kube::Response& response) {
      if (response.ok()) note_stored(response);
      if (response.ok() || response.status == 404) open_ = nullptr;
    });
  }

  void note_stored(const kube::Response& response) {
    if (const auto stored = informers::decode_object(kube::daemon_sets, response.body)) {
      stored_uid_ = (*stored)->uid;
      stored_generation_ = (*stored)->generation;
    }
  }

  void on_written(const kube::Response& response) {
    written_ = std::exchange(open_, nullptr)->write;
    written_at_ = now();
    failures_ = 0;
    if (written_.action != Action::orphan && written_.action != Action::remove) note_stored(response);
    if (const auto done = rules::describe(written_); !done.empty()) spdlog::info("DaemonSet {}: {}", plan_->name, done);
  }

  void pause() { retry_at_ = now() + back_off(context_->transport, ++failures_); }

  void refuse(const rules::DaemonSetChangePtr& plan, const std::string& cause) {
    tell(ownership_, PoolRefused{plan, fmt::format("cannot write DaemonSet {}: {}", plan->name, cause)});
    if (forgive_.is_set()) return;
    forgive_.set(self_, back_off(context_->transport, 3 + ++refusals_, std::chrono::minutes(5)), [this, plan] {
      tell(ownership_, PoolRefused{plan, ""});
    });
  }

  Self<DaemonSetActor> self_;
  ContextPtr context_;
  OwnershipActor ownership_;
  SupportActor support_;
  UpgradeActor upgrader_;
  rules::DaemonSetChangePtr plan_;
  SteadyTime labelling_changed_;
  std::optional<Result<void>> support_outcome_;
  std::shared_ptr<bool> quiet_;  // null until asked

  bool busy_ = false;
  rules::DaemonSetChangePtr open_;  // whose write is under way, or has an unknown outcome
  rules::DaemonSetWrite written_;
  SteadyTime written_at_;
  std::string stored_uid_;
  std::int64_t stored_generation_ = 0;
  int failures_ = 0;
  int refusals_ = 0;
  SteadyTime retry_at_;
  Alarm alarm_;
  Alarm forgive_;
};

}  // namespace

DaemonSetActor spawn_daemon_set(const ContextPtr& context, const OwnershipActor& ownership,
                                const SupportActor& support) {
  return spawn_shell<DaemonSetLogic, DaemonSetActor>(context->system, OnFault::carry_on, context, ownership, support);
}

}  // namespace gpufleet::actors
