#pragma once

#include "rules/applier/managed_set.hpp"
#include "rules/pools/daemon_set_change.hpp"

namespace gpufleet::rules {

/// What a DaemonSet's actor is to do now.
struct DaemonSetAction {
  std::string refusal;  // why the write cannot be sent
  DaemonSetChangePtr send;
  std::optional<SteadyTime> wake;
};

/// Decides when the write that a DaemonSet needs may be sent.
class DaemonSetWriteSchedule {
 public:
  void set_change(DaemonSetChangePtr change, SteadyTime now);
  /// How the ServiceAccount and the other objects that its pods need stand.
  void set_managed_objects(ApplyOutcome outcome) { managed_objects_ = std::move(outcome); }

  /// For when no request is under way or backing off. `stored` is the server's last answer, and may be null.
  DaemonSetAction next(const Object* stored, SteadyTime now);
  void written(const DaemonSetWrite& write, SteadyTime now);

  const DaemonSetChangePtr& change() const { return change_; }

 private:
  bool may_send(DaemonSetAction& action, SteadyTime now);

  DaemonSetChangePtr change_;
  SteadyTime labelling_changed_;
  ApplyOutcome managed_objects_;
  DaemonSetWrite written_;
  SteadyTime written_at_;
};

}  // namespace gpufleet::rules
