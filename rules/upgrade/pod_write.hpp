#pragma once

#include "base/rare.hpp"
#include "base/time.hpp"
#include "kube/model/api_error.hpp"
#include "rules/model/views.hpp"

namespace gpufleet::rules {

/// A request about a node's driver pod. The pods of rolled operands and validators are only removed.
struct PodWrite {
  enum class Action {
    remove,
    release,  // lifts its scheduling gate
    /// Creates a pod of an earlier revision on the node. Of two pods, the DaemonSet controller keeps the one that is
    /// scheduled, so it then deletes the gated one.
    replace,
  };

  Action action = Action::remove;
  PodPtr pod;
  Json body;
  bool may_lose_a_race = false;  // a conflict leaves it still to be done

  static PodWrite remove(PodPtr pod);
  /// It fails if the pod has changed since, as it may have become ready.
  static PodWrite remove_unready(PodPtr pod);
  static PodWrite release(PodPtr gated);
  static PodWrite replace(PodPtr gated, const Object& controller_revision);
  /// Whichever of those two gives the node a pod of the target.
  static PodWrite start(PodPtr gated, const Target& target) {
    return target.made_from ? replace(std::move(gated), *target.made_from) : release(std::move(gated));
  }
};

/// A node's last PodWrite, and what its answer means until the watch shows the outcome.
class PodWriter {
 public:
  /// Returns false until `repeat_at` if the write was just refused, was made and the watch has yet to show that, or
  /// could be overtaken by an earlier one.
  bool begin(const PodWrite& write, bool holds_slot, SteadyTime now);
  /// Returns whether the node may go on at once, as it may after some errors too.
  bool answered(const std::optional<kube::ApiError>& error, SteadyTime now);

  /// The deletion that has to be repeated before anything else is decided, or null. Otherwise it could be applied
  /// after the node has given up its slot.
  const PodWrite* unsettled() const { return must_settle_ ? write_.get() : nullptr; }
  SteadyTime repeat_at() const { return repeat_at_; }
  /// Why the server would not take the write, for the node's reason.
  const std::string& refusal() const { return *refusal_; }
  void clear_refusal() { refusal_.clear(); }
  /// Shows the pod as deleted or released, since the watch does that only later.
  void apply_to(std::vector<PodPtr>& pods) const;

 private:
  std::unique_ptr<const PodWrite> write_;  // under way, or unsettled
  bool must_settle_ = false;
  bool outcome_unknown_ = false;
  bool replacement_refused_ = false;
  PodWrite::Action done_action_ = PodWrite::Action::remove;
  std::string done_uid_;
  SteadyTime repeat_at_;
  Rare<std::string> refusal_;
  // A replacement that got no answer may yet be created. Only the pod that has its name stops that, so it has to stay,
  // and no other may start meanwhile.
  Rare<std::string> late_name_;
  SteadyTime late_until_;
};

}  // namespace gpufleet::rules
