#include "rules/pools/write_schedule.hpp"

#include <utility>

#include "base/check.hpp"

namespace gpufleet::rules {
namespace {

/// How long the watch may take to show a write before it is sent again.
constexpr std::chrono::seconds watch_patience{20};

}  // namespace

void DaemonSetWriteSchedule::set_change(DaemonSetChangePtr change, SteadyTime now) {
  const DaemonSetChangePtr before = std::exchange(change_, std::move(change));
  if (change_->write != written_) written_ = {};
  if (!before || before->nodes_labelled != change_->nodes_labelled) labelling_changed_ = now;
  if (!before || before->rendered != change_->rendered) managed_objects_ = {};
}

void DaemonSetWriteSchedule::restarts_done(std::uint64_t question) {
  if (restarts_ == Restarts::asked && question == restarts_question_) restarts_ = Restarts::done;
}

DaemonSetAction DaemonSetWriteSchedule::next(const Object* stored, SteadyTime now) {
  if (unsettled_) return {.send = unsettled_};
  const ObjectPtr& live = change_->live;
  const bool watch_is_behind =
      live && stored != nullptr && live->uid == stored->uid && live->generation < stored->generation;
  if (watch_is_behind) return {};

  const DaemonSetWrite& write = change_->write;
  DaemonSetAction action{.idle = !write.changes_template};
  if (action.idle) restarts_ = Restarts::not_asked;
  if (write.action == DaemonSetWrite::Action::none) return action;
  if (write == written_ && now < written_at_ + watch_patience) {
    action.wake = written_at_ + watch_patience;
  } else if (may_send(action, now)) {
    action.send = unsettled_ = change_;
  }
  return action;
}

/// If not, it says in `action` what to wait for.
bool DaemonSetWriteSchedule::may_send(DaemonSetAction& action, SteadyTime now) {
  const DaemonSetWrite& write = change_->write;
  const bool makes_pods = write.action == DaemonSetWrite::Action::create || write.changes_template;
  if (makes_pods && managed_objects_.state != ApplyOutcome::State::applied) {
    action.refusal = managed_objects_.refusal;
    return false;
  }
  const auto wait = wait_after_labelling(*change_);
  if (!wait) return false;
  if (now < labelling_changed_ + *wait) {
    action.wake = labelling_changed_ + *wait;
    return false;
  }
  if (!write.changes_digest || restarts_ == Restarts::done) return true;
  if (std::exchange(restarts_, Restarts::asked) == Restarts::not_asked) {
    ++restarts_question_;
    action.await_restarts = true;
  }
  return false;
}

void DaemonSetWriteSchedule::written(SteadyTime now) {
  check(unsettled_ != nullptr, "an answer follows a write");
  written_ = std::exchange(unsettled_, nullptr)->write;
  written_at_ = now;
}

DaemonSetWriteSchedule::AfterFailure DaemonSetWriteSchedule::failed(const kube::ApiError& error) {
  check(unsettled_ != nullptr, "an answer follows a write");
  if (error.is_refusal() || !unsettled_->write.changes_template) {
    unsettled_ = nullptr;
    return error.is_refusal() ? AfterFailure::refused : AfterFailure::decide_again;
  }
  // A template that may yet be applied is sent until the server turns it down for good, and is then read back.
  return error.turned_down() ? AfterFailure::read_back : AfterFailure::decide_again;
}

void DaemonSetWriteSchedule::read_back_answered(const std::optional<kube::ApiError>& error) {
  if (!error || error->kind == kube::ApiError::Kind::not_found) unsettled_ = nullptr;
}

}  // namespace gpufleet::rules
