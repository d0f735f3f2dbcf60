#include "rules/rollout/stages.hpp"

#include <fmt/format.h>

namespace gpufleet::rules::rollout {
namespace {

/// While some node is neither settled nor queued, its DaemonSet may be about to change as part of the same rollout.
constexpr Duration wait_for_late_pools = std::chrono::minutes(10);
constexpr std::int64_t longest_estimate_seconds = 10LL * 365 * 24 * 3600;

/// Times are stored in whole seconds, and a restart must not shorten a soak.
WallTime as_stored(WallTime time) {
  return std::chrono::ceil<std::chrono::seconds>(time);
}

std::int64_t stage_size(const Stage& stage, const StageInputs& inputs) {
  return stage.nodes.of(inputs.counts.expected);
}

std::int64_t nodes_not_due(const StageInputs& inputs) {
  return inputs.counts.expected - inputs.remaining;
}

/// A soak proves nothing if the drivers under test have stopped working.
bool canaries_work(const RolloutProgress& record, const StageInputs& inputs) {
  return inputs.counts.settled >= std::min(record.upgraded, nodes_not_due(inputs));
}

void end_round(RolloutProgress& record) {
  record.stage = record.upgraded = record.total = 0;
  record.stage_ended.reset();
  record.progressed.reset();
}

bool round_is_over(const RolloutProgress& record, const StageInputs& inputs) {
  if (inputs.remaining > 0) return false;
  return inputs.counts.settled == inputs.counts.expected || current_stage(record, inputs) == nullptr ||
         inputs.now >= record.progressed.value_or(WallTime{}) + wait_for_late_pools;
}

void follow_rounds(RolloutProgress& record, const StageInputs& inputs, std::vector<Event>& events) {
  // No upgraded node is left if the template has changed again within one revision. Its canaries are still to come.
  if (record.upgraded > 0 && nodes_not_due(inputs) == 0 && !inputs.driver.rolled_back) end_round(record);
  if (record.stage > 0 && round_is_over(record, inputs)) {
    if (record.upgraded > 0 && !inputs.driver.rolled_back) {
      events.push_back(
          {false, "RolloutFinished", fmt::format("driver {}: upgraded {} nodes", inputs.driver.id, record.upgraded)});
    }
    end_round(record);
  }
  if (record.stage == 0 && inputs.remaining == 0) record.upgraded = 0;
  if (record.stage == 0 && inputs.remaining > 0) {
    ++record.round;
    record.stage = 1;
    record.progressed = as_stored(inputs.now);
  }
  record.total = record.upgraded + inputs.remaining;
}

void judge_failures(RolloutProgress& record, const StageInputs& inputs, std::vector<Event>& events) {
  const Policy& policy = inputs.policy;
  if (inputs.driver.rolled_back || record.roll_back) return;
  const bool too_many = policy.max_failed > 0 && inputs.failed >= policy.max_failed;
  // Raising the limit is how a person overrules a halt.
  const bool raised = policy.max_failed == 0 || policy.max_failed > record.halted_at;
  if (raised && !too_many) record.halted_at = 0;
  if (too_many && record.halted_at == 0) {
    events.push_back({true, reason::halted,
                      fmt::format("driver {}: failed nodes on version {} have reached the maxFailedNodes of {}",
                                  inputs.driver.id, inputs.driver.version, policy.max_failed)});
  }
  if (too_many) record.halted_at = policy.max_failed;
  record.roll_back = record.halted_at > 0 && policy.roll_back;
}

void pass_stages(RolloutProgress& record, const StageInputs& inputs, std::vector<Event>& events) {
  while (const Stage* stage = current_stage(record, inputs)) {
    const bool ends_now = !record.stage_ended;
    if (ends_now && record.upgraded < stage_size(*stage, inputs)) return;
    if (ends_now) record.stage_ended = as_stored(inputs.now);
    const auto holds = stage_holds(record, inputs);
    if (!holds.empty()) {
      if (!ends_now) return;
      for (const auto& hold : holds) events.push_back({false, hold.reason, hold.message});
      return;
    }
    ++record.stage;
    record.stage_ended.reset();
    record.progressed = as_stored(inputs.now);
  }
}

}  // namespace

void follow_revision(RolloutProgress& record, const DriverView& driver) {
  // A spec that cannot be read has no revision, and must not lift a halt.
  if (record.driver_uid == driver.uid && (record.spec_hash == driver.spec_hash || driver.spec_hash.empty())) return;
  RolloutProgress fresh;
  fresh.driver_uid = driver.uid;
  fresh.spec_hash = driver.spec_hash;
  fresh.round = record.round;
  record = fresh;
}

void count_upgrade(RolloutProgress& record, std::optional<Duration> took, WallTime now) {
  ++record.upgraded;
  record.progressed = as_stored(now);
  if (!took) return;
  const auto seconds = std::max<std::int64_t>(1, std::chrono::ceil<std::chrono::seconds>(*took).count());
  record.node_seconds = record.node_seconds == 0 ? seconds : (3 * record.node_seconds + seconds + 2) / 4;
}

void catch_up(RolloutProgress& record, const RolloutProgress& stored, const StageInputs& inputs) {
  if (record.stage == 0 || record.round != stored.round) return;
  record.upgraded = std::max(record.upgraded, std::min(stored.total - inputs.remaining, nodes_not_due(inputs)));
}

std::vector<Event> advance(RolloutProgress& record, const StageInputs& inputs) {
  std::vector<Event> events;
  if (inputs.policy.problem) return events;
  judge_failures(record, inputs, events);
  follow_rounds(record, inputs, events);
  if (record.halted_at == 0) pass_stages(record, inputs, events);
  return events;
}

const Stage* current_stage(const RolloutProgress& record, const StageInputs& inputs) {
  const auto& stages = inputs.policy.stages;
  if (inputs.driver.rolled_back || record.stage < 1 || record.stage > std::ssize(stages)) return nullptr;
  return &stages[static_cast<std::size_t>(record.stage - 1)];
}

bool stage_has_room(const RolloutProgress& record, const StageInputs& inputs) {
  const Stage* stage = current_stage(record, inputs);
  return stage == nullptr ||
         (!record.stage_ended && record.upgraded + inputs.counts.slots_used < stage_size(*stage, inputs));
}

std::optional<WallTime> soak_until(const RolloutProgress& record, const StageInputs& inputs) {
  const Stage* stage = current_stage(record, inputs);
  if (stage == nullptr || !record.stage_ended || stage->soak == Duration{}) return std::nullopt;
  return *record.stage_ended + stage->soak;
}

bool needs_approval(const RolloutProgress& record, const StageInputs& inputs) {
  const Stage* stage = current_stage(record, inputs);
  if (stage == nullptr || !record.stage_ended || !stage->manual) return false;
  return text_at(inputs.policy.source->body, {"metadata", "annotations", approval_key(inputs.driver.id)}) !=
         approval_value(record);
}

std::vector<Block> stage_holds(const RolloutProgress& record, const StageInputs& inputs) {
  std::vector<Block> holds;
  if (current_stage(record, inputs) == nullptr || !record.stage_ended) return holds;
  const auto hold = [&](const char* why, const std::string& what) {
    holds.push_back({inputs.driver.id, why,
                     fmt::format("stage {} of driver {} {}", record.stage, inputs.driver.id, what),
                     inputs.counts.waiting});
  };
  const auto until = soak_until(record, inputs);
  if (until && inputs.now < *until) {
    hold(reason::soaking, "soaks until " + format_time(*until));
  } else if (until && !canaries_work(record, inputs)) {
    hold(reason::soaking, "soaks on until its upgraded nodes are all ready again, or skipped");
  }
  if (needs_approval(record, inputs)) hold(reason::awaiting_approval, "awaits approval: run `gpufleet approve`");
  return holds;
}

std::optional<WallTime> next_step_at(const RolloutProgress& record, const StageInputs& inputs) {
  const bool lingers = record.stage > 0 && inputs.remaining == 0 && record.progressed;
  const auto due = lingers ? *record.progressed + wait_for_late_pools : soak_until(record, inputs);
  return due && *due > inputs.now ? due : std::nullopt;
}

std::optional<WallTime> estimate_finish(const RolloutProgress& record, const StageInputs& inputs, std::int64_t width) {
  const Policy& policy = inputs.policy;
  const bool halted = record.halted_at > 0 && !inputs.driver.rolled_back;
  if (halted || policy.paused || policy.problem || needs_approval(record, inputs)) return std::nullopt;
  if (inputs.remaining == 0 || width < 1 || record.node_seconds == 0 || !record.progressed) return std::nullopt;

  std::optional<WallTime> time = record.progressed;
  std::int64_t done = record.upgraded;
  const auto work_up_to = [&](std::int64_t goal) {
    if (!time || goal <= done) return;
    const auto seconds = std::min((goal - done + width - 1) / width * record.node_seconds, longest_estimate_seconds);
    time = after_open_time(policy.windows, *time, std::chrono::seconds(seconds));
    done = goal;
  };
  for (RolloutProgress ahead = record; const Stage* stage = current_stage(ahead, inputs); ++ahead.stage) {
    const bool ended = ahead.stage == record.stage && record.stage_ended;
    if (!ended) work_up_to(std::min(stage_size(*stage, inputs), record.total));
    if (!time || done >= record.total) break;
    time = std::max(*time, (ended ? *record.stage_ended : *time) + stage->soak);
  }
  work_up_to(record.total);
  return time;
}

}  // namespace gpufleet::rules::rollout
