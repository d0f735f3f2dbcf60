#pragma once

// One driver's way through one policy's stages, to the end, a halt or a rollback.

#include "rules/model/event.hpp"
#include "rules/model/upgrade_state.hpp"
#include "rules/model/views.hpp"
#include "rules/rollout/policy.hpp"
#include "rules/rollout/status.hpp"

namespace gpufleet::rules::rollout {

/// What a record is judged by. Every node of the driver has reported.
struct StageInputs {
  const Policy& policy;
  const DriverView& driver;
  const NodeCounts& counts;
  std::int64_t remaining = 0;  // nodes that need an upgrade, or are in one
  std::int64_t failed = 0;     // on this revision, and not healed since
  WallTime now;
};

/// Begins afresh if the record is of another driver or revision.
void follow_revision(RolloutProgress& record, const DriverView& driver);
/// Counts a node that has finished an upgrade to the record's revision.
void count_upgrade(RolloutProgress& record, std::optional<Duration> took, WallTime now);
/// Adds the nodes that finished after `stored` was written and before this leader began.
void catch_up(RolloutProgress& record, const RolloutProgress& stored, const StageInputs& inputs);
/// Takes every step that is due, and tells of each.
std::vector<Event> advance(RolloutProgress& record, const StageInputs& inputs);

/// The stage that is under way or holding, or null if stages limit nothing now.
const Stage* current_stage(const RolloutProgress& record, const StageInputs& inputs);
/// Whether the stage leaves room for one more node.
bool stage_has_room(const RolloutProgress& record, const StageInputs& inputs);
/// Why a stage that has ended is not yet passed. The messages hold no count that changes.
std::vector<Block> stage_holds(const RolloutProgress& record, const StageInputs& inputs);
std::optional<WallTime> soak_until(const RolloutProgress& record, const StageInputs& inputs);
bool needs_approval(const RolloutProgress& record, const StageInputs& inputs);
/// When `advance` next has something to do, if nothing else happens.
std::optional<WallTime> next_step_at(const RolloutProgress& record, const StageInputs& inputs);

/// From the pace so far, with `width` nodes at once. It does not depend on the time, so it causes no write.
std::optional<WallTime> estimate_finish(const RolloutProgress& record, const StageInputs& inputs, std::int64_t width);

}  // namespace gpufleet::rules::rollout
