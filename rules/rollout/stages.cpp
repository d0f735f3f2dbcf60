#include "rules/rollout/stages.hpp"

#include <fmt/format.h>

#include <utility>

namespace gpufleet::rules::rollout {
namespace {

/// While some node is neither settled nor queued, its DaemonSet may be about to change as part of the same rollout.
constexpr Duration wait_for_late_pools = std::chrono::minutes(10);
constexpr std::int64_t longest_estimate_seconds = 10LL * 365 * 24 * 3600;

/// Times are stored in whole seconds, and a restart must not shorten a soak.
WallTime as_stored(WallTime time) {
  return std::chrono::ceil<std::chrono::seconds>(time);
}

std::int64_t nodes_not_due(const StageInputs& inputs) {
  return inputs.counts.expected - inputs.remaining;
}

void end_round(RolloutProgress& progress) {
  progress.stage = progress.upgraded = progress.total = progress.unmarked = progress.fleet_size = 0;
  progress.stage_ended.reset();
  progress.progressed.reset();
}

/// Release 0.1.0 counted its upgrades and marked no node. Some may have finished after its last status.
void catch_up(RolloutProgress& progress, const StageInputs& inputs) {
  if (!std::exchange(progress.needs_catch_up, false) || progress.stage == 0) return;
  const std::int64_t upgraded =
      std::max(progress.upgraded, std::min(progress.total - inputs.remaining, nodes_not_due(inputs)));
  progress.unmarked = std::max<std::int64_t>(0, upgraded - inputs.stage_counts.upgraded);
  progress.fleet_size = inputs.counts.expected;
}

std::int64_t upgraded_nodes(const RolloutProgress& progress, const StageInputs& inputs) {
  const std::int64_t marked = inputs.stage_counts.upgraded;
  return std::max(marked, std::min(marked + progress.unmarked, nodes_not_due(inputs)));
}

bool has_waited_for_pools(const RolloutProgress& progress, const StageInputs& inputs) {
  return inputs.now >= progress.progressed.value_or(WallTime{}) + wait_for_late_pools;
}

bool no_more_will_be_due(const RolloutProgress& progress, const StageInputs& inputs) {
  return std::max(inputs.counts.settled, inputs.counts.sound) == inputs.counts.expected ||
         has_waited_for_pools(progress, inputs);
}

bool round_is_over(const RolloutProgress& progress, const StageInputs& inputs) {
  if (inputs.remaining > 0) return false;
  const Stage* stage = current_stage(progress, inputs);
  if (stage == nullptr) return inputs.counts.awaiting_template == 0 || has_waited_for_pools(progress, inputs);
  // A fleet that is no larger than its canaries has its soak too.
  if (stage->soak > Duration{} && progress.upgraded > 0)
    return progress.stage_ended && !soak_hold(progress, inputs) && !health_hold(progress, inputs);
  return no_more_will_be_due(progress, inputs);
}

/// A node that is down for weeks must not keep the whole fleet's driver on trial.
bool has_reached_all_it_can(const NodeCounts& counts) {
  return counts.settled > 0 && counts.settled + counts.beyond_help == counts.expected && counts.awaiting_template == 0;
}

/// For when no node is due and no round is under way. `has_upgraded` is set if one has just ended with some upgrade.
void conclude(RolloutProgress& progress, const StageInputs& inputs, bool has_upgraded) {
  const NodeCounts& counts = inputs.counts;
  progress.since = std::max(progress.since, inputs.stage_counts.latest);
  if (counts.awaiting_template > 0 || !inputs.driver.why_no_upgrades.empty()) return;
  if (inputs.driver.revision.rolled_back) {
    progress.proof = Proof::returned;
  } else if (progress.halted_at == 0 && counts.settled > 0) {
    const bool leaves_none = has_reached_all_it_can(counts) || (has_upgraded && inputs.driver.policy.auto_upgrade);
    if (leaves_none) progress.proof = std::max(progress.proof, Proof::finished);
  }
}

void follow_rounds(RolloutProgress& progress, const StageInputs& inputs, std::vector<Event>& events) {
  const std::int64_t before = std::exchange(progress.upgraded, upgraded_nodes(progress, inputs));
  // Its canaries have all left, or the template has changed again within one spec. Nothing vouches for it any more.
  if (before > 0 && progress.upgraded == 0 && !is_returning(progress, inputs.driver)) {
    progress.since = std::max(progress.since, inputs.stage_counts.latest);
    return end_round(progress);
  }
  // The same goes for the soak of a stage that has lost most of its nodes.
  if (const Stage* stage = current_stage(progress, inputs); stage != nullptr && progress.upgraded < before) {
    if (progress.upgraded * 2 < stage_size(*stage, progress).value_or(0) && inputs.stage_counts.due_in_stage > 0)
      progress.stage_ended.reset();
  }
  const bool has_upgraded = progress.stage > 0 && progress.upgraded > 0;
  if (progress.stage > 0 && round_is_over(progress, inputs)) {
    if (has_upgraded && !is_returning(progress, inputs.driver)) {
      events.push_back(
          {false, "RolloutFinished", fmt::format("driver {}: upgraded {} nodes", inputs.driver.id, progress.upgraded)});
    }
    end_round(progress);
  }
  if (progress.stage == 0 && inputs.remaining == 0) {
    progress.upgraded = 0;
    progress.started.reset();
    progress.forced_for.reset();
    conclude(progress, inputs, has_upgraded);
  } else if (progress.stage == 0) {
    ++progress.round;
    progress.stage = 1;
    progress.fleet_size = inputs.counts.expected;
    progress.progressed = as_stored(inputs.now);
  }
  // A round that begins again, as when its canaries have left, keeps its deadline.
  if (progress.stage > 0 && !progress.started) progress.started = std::chrono::floor<std::chrono::seconds>(inputs.now);
  progress.total = progress.upgraded + inputs.remaining;
}

void judge_failures(RolloutProgress& progress, const StageInputs& inputs, std::vector<Event>& events) {
  const Policy& policy = inputs.policy;
  const RevisionStatus& revision = inputs.driver.revision;
  if (revision.rolled_back || progress.roll_back) return;
  const std::int64_t on_driver = inputs.failed + inputs.stage_counts.faulty;
  const std::int64_t with_nodes = on_driver + inputs.failed_by_themselves;
  const std::int64_t all = with_nodes + inputs.failed_on_operands + inputs.stage_counts.faulty_on_operands;
  const bool too_many = policy.max_failed > 0 && all >= policy.max_failed;
  // Raising the limit is how a person overrules a halt.
  const bool raised = policy.max_failed == 0 || policy.max_failed > progress.halted_at;
  if (raised && !too_many) progress.halted_at = 0;
  if (too_many && progress.halted_at == 0) {
    progress.halted_by_operands = with_nodes < policy.max_failed;
    progress.halted_by_nodes = !progress.halted_by_operands && on_driver < policy.max_failed;
    const std::string cause = progress.halted_by_operands ? "their operands" : "version " + inputs.driver.version;
    const std::string& trouble = inputs.stage_counts.trouble;
    events.push_back({true, "Halted",
                      fmt::format("driver {}: failed nodes on {} have reached the maxFailedNodes of {}{}{}",
                                  inputs.driver.id, cause, policy.max_failed, trouble.empty() ? "" : "; ", trouble)});
  }
  if (too_many) progress.halted_at = policy.max_failed;
  if (progress.halted_at == 0 || (too_many && on_driver >= policy.max_failed))
    progress.halted_by_operands = progress.halted_by_nodes = false;
  const bool by_driver = progress.halted_at > 0 && !progress.halted_by_operands && !progress.halted_by_nodes;
  // Once every node has run a spec, one that fails later is no reason to take it off them all.
  progress.roll_back = by_driver && policy.roll_back && revision.can_roll_back && progress.proof < Proof::finished;
}

bool has_all_its_nodes(const Stage& stage, const RolloutProgress& progress, const StageInputs& inputs) {
  const auto size = stage_size(stage, progress);
  if (size && progress.upgraded >= *size) return true;
  const StageCounts& counts = inputs.stage_counts;
  if (counts.due_in_stage > 0) return false;
  if (inputs.remaining == 0) return progress.upgraded > 0 && no_more_will_be_due(progress, inputs);
  if (inputs.counts.awaiting_template > 0 && !has_waited_for_pools(progress, inputs)) return false;
  // A selector that matches nothing has tried nothing.
  return counts.upgraded_in_stage > 0;
}

void pass_stage(RolloutProgress& progress, const StageInputs& inputs, std::vector<Event>& events) {
  const Stage* stage = current_stage(progress, inputs);
  if (stage == nullptr) return;
  const bool ends_now = !progress.stage_ended;
  if (ends_now && !has_all_its_nodes(*stage, progress, inputs)) return;
  if (ends_now) progress.stage_ended = as_stored(inputs.now);
  bool held = false;
  for (const auto& hold :
       {soak_hold(progress, inputs), health_hold(progress, inputs), approval_hold(progress, inputs)}) {
    held = held || hold;
    const bool is_moot = hold && hold->reason == BlockReason::awaiting_approval && inputs.remaining == 0;
    if (hold && ends_now && !is_moot) events.push_back({false, std::string(name_of(hold->reason)), hold->message()});
  }
  // With no node left, the round ends in this stage, unless a late pool brings more.
  if (held || inputs.remaining == 0) return;
  if (stage->manual)
    events.push_back(
        {false, "Approved", fmt::format("stage {} of driver {} was approved", progress.stage, inputs.driver.id)});
  ++progress.stage;
  progress.stage_ended.reset();
  progress.progressed = as_stored(inputs.now);
}

}  // namespace

void follow_spec(RolloutProgress& progress, const DriverView& driver) {
  // A spec that cannot be read has no hash, and must not lift a halt. Nor must the loss of the DaemonSets, which
  // starts the sequence again.
  if (progress.driver_uid == driver.uid && driver.spec_hash.empty()) return;
  const bool came_again = progress.sequence > 0 && driver.revision.sequence > progress.sequence;
  if (progress.driver_uid != driver.uid || progress.spec_hash != driver.spec_hash || came_again)
    progress = {.driver_uid = driver.uid, .spec_hash = driver.spec_hash, .round = progress.round};
  progress.sequence = driver.revision.sequence;
}

void follow_operands(RolloutProgress& progress, const Policy& policy, const DriverView& driver) {
  const TemplateHash wanted = policy.operands.empty() ? TemplateHash() : driver.operands_hash;
  if (std::exchange(progress.operands_hash, wanted) == wanted) return;
  if (std::exchange(progress.halted_by_operands, false)) progress.halted_at = 0;
  if (!wanted.empty()) end_round(progress);
}

void note_pace(RolloutProgress& progress, std::optional<Duration> took, WallTime now) {
  if (progress.stage > 0) progress.progressed = as_stored(now);
  if (!took) return;
  const auto seconds = std::max<std::int64_t>(1, std::chrono::ceil<std::chrono::seconds>(*took).count());
  // One node that was held up for a night must not bring a deadline's evictions days forward.
  std::int64_t& pace = progress.node_seconds;
  pace = pace == 0 ? seconds : (3 * pace + std::min(seconds, 5 * pace) + 2) / 4;
}

std::vector<Event> advance(RolloutProgress& progress, const StageInputs& inputs) {
  std::vector<Event> events;
  if (inputs.policy.problem) return events;
  catch_up(progress, inputs);
  judge_failures(progress, inputs, events);
  const std::int64_t stage = progress.stage;
  follow_rounds(progress, inputs, events);
  if (progress.halted_at > 0 || progress.stage != stage) return events;
  pass_stage(progress, inputs, events);
  const auto stages = std::ssize(inputs.policy.stages);
  if (progress.stage <= stages || progress.upgraded == 0) return events;
  if (stages > 0) progress.proof = std::max(progress.proof, Proof::passed);
  if (has_reached_all_it_can(inputs.counts) && !is_returning(progress, inputs.driver))
    progress.proof = std::max(progress.proof, Proof::finished);
  return events;
}

bool is_returning(const RolloutProgress& progress, const DriverView& driver) {
  // Without autoUpgrade a revert may never finish, and its only slots are the operands'.
  const bool reverts = driver.revision.reverted && driver.policy.auto_upgrade && progress.proof < Proof::finished;
  return driver.revision.rolled_back || reverts;
}

bool is_halted(const RolloutProgress& progress, const DriverView& driver) {
  return progress.halted_at > 0 && !driver.revision.rolled_back;
}

const Stage* current_stage(const RolloutProgress& progress, const StageInputs& inputs) {
  const auto& stages = inputs.policy.stages;
  if (is_returning(progress, inputs.driver) || progress.stage < 1 || progress.stage > std::ssize(stages))
    return nullptr;
  return &stages[static_cast<std::size_t>(progress.stage - 1)];
}

std::optional<std::int64_t> stage_size(const Stage& stage, const RolloutProgress& progress) {
  return stage.nodes ? std::optional(stage.nodes->of(progress.fleet_size)) : std::nullopt;
}

std::optional<Hold> soak_hold(const RolloutProgress& progress, const StageInputs& inputs) {
  const auto until = soak_until(progress, inputs);
  if (!until) return std::nullopt;
  const std::string soaks = fmt::format("stage {} of driver {} soaks", progress.stage, inputs.driver.id);
  // An answer from before its end would miss a fault of the last moments.
  const HealthSources& health = inputs.health;
  const bool awaits_answer = inputs.policy.health_query && health.query_error.empty() && health.query_asked < *until;
  if (inputs.now >= *until && !awaits_answer) return std::nullopt;
  return Hold{BlockReason::soaking, soaks, " until " + format_time(*until), until};
}

std::optional<Hold> health_hold(const RolloutProgress& progress, const StageInputs& inputs) {
  const Stage* stage = current_stage(progress, inputs);
  if (stage == nullptr || !progress.stage_ended) return std::nullopt;
  if (stage->soak == Duration{}) {
    // Whoever approves must not overlook it.
    const StageCounts& counts = inputs.stage_counts;
    if (!stage->manual || counts.faulty == 0 || counts.trouble.empty()) return std::nullopt;
    return Hold{BlockReason::unhealthy, fmt::format("stage {} of driver {} cannot end: {}; mend that node, or skip it",
                                                    progress.stage, inputs.driver.id, counts.trouble)};
  }
  const auto hold = [&](const std::string& cause) {
    return Hold{BlockReason::unhealthy, fmt::format("the soak of stage {} of driver {} cannot end: {}", progress.stage,
                                                    inputs.driver.id, cause)};
  };
  if (const std::string& trouble = inputs.stage_counts.trouble; !trouble.empty())
    return hold(trouble + "; mend that node, or skip it");
  if (progress.unmarked > 0 && inputs.counts.sound < progress.upgraded)
    return hold("fewer nodes run the new driver than were upgraded");
  if (inputs.policy.health_query && !inputs.health.query_error.empty()) return hold(inputs.health.query_error);
  if (inputs.policy.validation && !inputs.health.pods_listed) return hold("the validation pods are not yet listed");
  return std::nullopt;
}

std::optional<Hold> approval_hold(const RolloutProgress& progress, const StageInputs& inputs) {
  if (!needs_approval(progress, inputs)) return std::nullopt;
  return Hold{
      BlockReason::awaiting_approval,
      fmt::format("stage {} of driver {} awaits approval: run `gpufleet approve`", progress.stage, inputs.driver.id)};
}

std::optional<WallTime> soak_until(const RolloutProgress& progress, const StageInputs& inputs) {
  const Stage* stage = current_stage(progress, inputs);
  if (stage == nullptr || !progress.stage_ended || stage->soak == Duration{}) return std::nullopt;
  return *progress.stage_ended + stage->soak;
}

bool needs_approval(const RolloutProgress& progress, const StageInputs& inputs) {
  const Stage* stage = current_stage(progress, inputs);
  if (stage == nullptr || !progress.stage_ended || !stage->manual) return false;
  return text_at(inputs.policy.source->body, {"metadata", "annotations", approval_key(inputs.driver.id)}) !=
         approval_value(progress);
}

std::optional<WallTime> next_step_at(const RolloutProgress& progress, const StageInputs& inputs) {
  const bool lingers = progress.stage > 0 && (inputs.remaining == 0 || inputs.counts.awaiting_template > 0);
  std::optional<WallTime> next;
  for (const auto& due :
       {lingers && progress.progressed ? std::optional(*progress.progressed + wait_for_late_pools) : std::nullopt,
        soak_until(progress, inputs)}) {
    if (due && *due > inputs.now && (!next || *due < *next)) next = due;
  }
  return next;
}

std::optional<WallTime> estimate_finish(const RolloutProgress& progress, const StageInputs& inputs,
                                        std::int64_t width) {
  const Policy& policy = inputs.policy;
  const bool halted = is_halted(progress, inputs.driver);
  if (halted || (policy.paused && !inputs.driver.revision.urgent) || policy.problem || needs_approval(progress, inputs))
    return std::nullopt;
  if (inputs.remaining == 0 || width < 1 || progress.node_seconds == 0 || !progress.progressed) return std::nullopt;

  std::optional<WallTime> time = progress.progressed;
  std::int64_t done = progress.upgraded;
  const auto work_up_to = [&](std::int64_t goal) {
    if (!time || goal <= done) return;
    const auto seconds = std::min((goal - done + width - 1) / width * progress.node_seconds, longest_estimate_seconds);
    time = after_open_time(inputs.driver.revision.urgent ? Windows() : policy.windows, *time,
                           std::chrono::seconds(seconds));
    done = goal;
  };
  for (RolloutProgress ahead = progress; const Stage* stage = current_stage(ahead, inputs); ++ahead.stage) {
    const bool ended = ahead.stage == progress.stage && progress.stage_ended;
    if (!ended) work_up_to(std::min(stage_size(*stage, progress).value_or(0), progress.total));
    if (!time || done >= progress.total) break;
    time = std::max(*time, (ended ? *progress.stage_ended : *time) + stage->soak);
  }
  work_up_to(progress.total);
  return time;
}

}  // namespace gpufleet::rules::rollout
