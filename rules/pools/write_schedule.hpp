#pragma once

#include "kube/model/api_error.hpp"
#include "rules/applier/managed_set.hpp"
#include "rules/pools/daemon_set_change.hpp"

namespace gpufleet::rules {

/// What a DaemonSet's actor is to do now.
struct DaemonSetAction {
  bool idle = false;            // no write of its template is under way, so its nodes may be compared with that again
  bool await_restarts = false;  // it is to ask to be told when every node that restarts in place has its new pod
  std::string refusal;          // why the write cannot be sent
  DaemonSetChangePtr send;
  std::optional<SteadyTime> wake;
};

/// Decides when the write that a DaemonSet needs may be sent.
///
/// A write with a new digest waits for restarts in place. A node that restarts in place has compared its digest with
/// the template's, and keeps its workloads running, so its next pod must be made from that very template. The pool has
/// had no target since the write was decided on, so no further such restart begins in the meantime.
class DaemonSetWriteSchedule {
 public:
  enum class AfterFailure {
    decide_again,
    refused,
    read_back,  // to learn whether an earlier attempt was applied
  };

  void set_change(DaemonSetChangePtr change, SteadyTime now);
  /// How the ServiceAccount and the other objects that its pods need stand.
  void set_managed_objects(ApplyOutcome outcome) { managed_objects_ = std::move(outcome); }
  /// Each question gets a new number, and only the answer to the last one counts.
  std::uint64_t restarts_question() const { return restarts_question_; }
  void restarts_done(std::uint64_t question);
  /// The driver has gone to another upgrade actor, which has to be asked again.
  void forget_restarts() { restarts_ = Restarts::not_asked; }

  /// For when no request is under way or backing off. `stored` is the server's last answer, and may be null.
  DaemonSetAction next(const Object* stored, SteadyTime now);
  void written(SteadyTime now);
  AfterFailure failed(const kube::ApiError& error);
  void read_back_answered(const std::optional<kube::ApiError>& error);

  const DaemonSetChangePtr& change() const { return change_; }

 private:
  enum class Restarts { not_asked, asked, done };

  bool may_send(DaemonSetAction& action, SteadyTime now);

  DaemonSetChangePtr change_;
  SteadyTime labelling_changed_;
  ApplyOutcome managed_objects_;
  Restarts restarts_ = Restarts::not_asked;
  std::uint64_t restarts_question_ = 0;
  DaemonSetChangePtr unsettled_;  // whose write is under way, or has an unknown outcome
  DaemonSetWrite written_;
  SteadyTime written_at_;
};

}  // namespace gpufleet::rules
