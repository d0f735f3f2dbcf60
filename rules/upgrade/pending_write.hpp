#pragma once

#include "rules/upgrade/node_step.hpp"

namespace gpufleet::rules {

/// The writes to a Node that are under way or have an unknown outcome. Until the node has a newer resourceVersion they
/// may yet be applied, so the node counts as if they had been.
class PendingWrite {
 public:
  /// The step's edit is being sent, with this version as its precondition.
  void sent(const NodeStep& step, std::uint64_t version) {
    const Effect before = effect_.value_or(Effect{});
    earlier_ = std::exchange(
        effect_, Effect{.version = version, .takes_slot = before.takes_slot || in_flight(step.edit.state())});
  }
  /// The outcome of the last write is certain. That says nothing about an earlier one.
  void answered() { effect_ = earlier_; }
  void node_is_at(std::uint64_t version) {
    if (effect_ && version > effect_->version) effect_.reset();
  }

  bool any() const { return effect_.has_value(); }
  bool takes_slot() const { return effect_ && effect_->takes_slot; }

 private:
  struct Effect {
    std::uint64_t version = 0;
    bool takes_slot = false;
  };

  std::optional<Effect> effect_;
  std::optional<Effect> earlier_;
};

}  // namespace gpufleet::rules
