#include "rules/rollout/status.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rules/model/enum_names.hpp"

namespace gpufleet::rules::rollout {
namespace {

constexpr EnumNames<BlockReason, 17> reason_names{{"Unknown", "InvalidPolicy", "Halted", "RolledBack", "Paused",
                                                   "Soaking", "AwaitingApproval", "OutsideWindow", "Budget", "Topology",
                                                   "ProtectedWorkload", "DisruptionBudget", "Unhealthy", "ImagePull",
                                                   "Busy", "Notice", "JobTooLarge"}};
constexpr EnumNames<Proof, 4> proof_names{{"None", "Passed", "Finished", "Returned"}};
constexpr EnumNames<RolloutPhase, 8> phase_names{
    {"Invalid", "Halted", "RollingBack", "RolledBack", "Progressing", "Waiting", "Idle", ""}};

void put_time(Json& object, const char* key, const std::optional<WallTime>& time) {
  if (time) object[key] = format_time(*time);
}

void put_text(Json& object, const char* key, const std::string& text) {
  if (!text.empty()) object[key] = text;
}

std::optional<WallTime> time_at(const Json& object, std::string_view key) {
  const auto time = parse_time(text_at(object, {key}));
  return time ? std::optional(*time) : std::nullopt;
}

/// Bounded, so that no sum or product of stored counts overflows.
std::int64_t count_at(const Json& object, std::string_view key) {
  return std::clamp<std::int64_t>(number_at(object, {key}), 0, 10'000'000);
}

Json counts_json(const RolloutCounts& nodes) {
  return {{"total", nodes.total},
          {"settled", nodes.settled},
          {"waiting", nodes.waiting},
          {"inFlight", nodes.in_flight},
          {"failed", nodes.failed}};
}

RolloutCounts read_counts(const Json& nodes) {
  return {count_at(nodes, "total"), count_at(nodes, "settled"), count_at(nodes, "waiting"), count_at(nodes, "inFlight"),
          count_at(nodes, "failed")};
}

std::optional<DeadlineStatus> read_deadline(const Json& deadline) {
  const auto due = time_at(deadline, "due");
  if (!due) return std::nullopt;
  return DeadlineStatus{*due, time_at(deadline, "jobsGoAt"), text_at(deadline, {"risk"})};
}

Json driver_entry_json(const DriverRolloutStatus& driver) {
  const RolloutProgress& progress = driver.progress;
  Json entry{{"name", driver.name},
             {"uid", progress.driver_uid},
             {"version", driver.version},
             {"revision", progress.spec_hash.text()},
             {"phase", name_of(driver.phase)},
             {"round", progress.round},
             {"stage", progress.stage},
             {"stages", driver.stages},
             {"upgradedNodes", progress.upgraded},
             {"rolloutNodes", progress.total},
             {"nodes", counts_json(driver.nodes)}};
  put_time(entry, "stageEndedAt", progress.stage_ended);
  put_time(entry, "progressedAt", progress.progressed);
  put_time(entry, "soakUntil", driver.soak_until);
  put_time(entry, "estimatedFinish", driver.estimated_finish);
  put_text(entry, "approval", driver.approval);
  if (progress.node_seconds > 0) entry["secondsPerNode"] = progress.node_seconds;
  if (progress.halted_at > 0) entry["haltedAtFailures"] = progress.halted_at;
  if (progress.roll_back) entry["rollback"] = true;
  put_text(entry, "operandsRevision", progress.operands_hash.text());
  if (progress.halted_by_operands) entry["haltedByOperands"] = true;
  if (progress.halted_by_nodes) entry["haltedByNodes"] = true;
  entry["sequence"] = progress.sequence;
  entry["proof"] = proof_names[progress.proof];
  if (progress.since != WallTime{}) entry["upgradesAfterMs"] = progress.since.time_since_epoch().count();
  if (progress.fleet_size > 0) entry["nodesAtStart"] = progress.fleet_size;
  if (progress.unmarked > 0) entry["unmarkedNodes"] = progress.unmarked;
  put_time(entry, "startedAt", progress.started);
  put_time(entry, "forcedFor", progress.forced_for);
  if (driver.interrupted_jobs > 0) entry["interruptedJobs"] = driver.interrupted_jobs;
  if (driver.deadline) entry["deadline"] = deadline_json(*driver.deadline);
  return entry;
}

/// Release 0.1.0 stores none, and its CRD drops the field.
Proof read_proof(const Json& entry) {
  if (entry.contains("proof")) return proof_names.parse(text_at(entry, {"proof"}), Proof::none);
  const RolloutCounts nodes = read_counts(at(entry, {"nodes"}));
  const std::int64_t stage = count_at(entry, "stage");
  if (stage == 0 && nodes.settled > 0 && nodes.settled == nodes.total) return Proof::finished;
  return stage > 1 && stage >= count_at(entry, "stages") ? Proof::passed : Proof::none;
}

DriverRolloutStatus read_driver_entry(const Json& entry) {
  return {.name = text_at(entry, {"name"}),
          .version = text_at(entry, {"version"}),
          .phase = phase_names.parse(text_at(entry, {"phase"}), RolloutPhase::unknown),
          .progress = {.driver_uid = text_at(entry, {"uid"}),
                       .spec_hash = SpecHash(text_at(entry, {"revision"})),
                       .round = count_at(entry, "round"),
                       .stage = count_at(entry, "stage"),
                       .upgraded = count_at(entry, "upgradedNodes"),
                       .total = count_at(entry, "rolloutNodes"),
                       .stage_ended = time_at(entry, "stageEndedAt"),
                       .progressed = time_at(entry, "progressedAt"),
                       .node_seconds = count_at(entry, "secondsPerNode"),
                       .halted_at = count_at(entry, "haltedAtFailures"),
                       .roll_back = flag_at(entry, {"rollback"}),
                       .operands_hash = TemplateHash(text_at(entry, {"operandsRevision"})),
                       .halted_by_operands = flag_at(entry, {"haltedByOperands"}),
                       .halted_by_nodes = flag_at(entry, {"haltedByNodes"}),
                       .sequence = count_at(entry, "sequence"),
                       .proof = read_proof(entry),
                       .since = WallTime(Duration(number_at(entry, {"upgradesAfterMs"}))),
                       .fleet_size = count_at(entry, "nodesAtStart"),
                       .unmarked = count_at(entry, "unmarkedNodes"),
                       .needs_catch_up = !entry.contains("proof") && count_at(entry, "stage") > 0,
                       .started = time_at(entry, "startedAt"),
                       .forced_for = time_at(entry, "forcedFor")},
          .stages = count_at(entry, "stages"),
          .nodes = read_counts(at(entry, {"nodes"})),
          .soak_until = time_at(entry, "soakUntil"),
          .approval = text_at(entry, {"approval"}),
          .estimated_finish = time_at(entry, "estimatedFinish"),
          .deadline = read_deadline(at(entry, {"deadline"})),
          .interrupted_jobs = count_at(entry, "interruptedJobs")};
}

Json replacing_patch(const Json& live, Json wanted) {
  if (!live.is_object() || !wanted.is_object()) return wanted;
  for (const auto& item : live.items()) {
    Json& member = wanted[item.key()];
    member = replacing_patch(item.value(), std::move(member));
  }
  return wanted;
}

}  // namespace

std::string_view name_of(BlockReason reason) {
  return reason_names[reason];
}

std::string_view name_of(RolloutPhase phase) {
  return phase_names[phase];
}

std::string DeadlineStatus::text() const {
  const std::string deadline = "the deadline of " + format_time(due);
  if (!risk.empty()) return fmt::format("{} is at risk: {}", deadline, risk);
  return fmt::format("{} will be met; jobs in the way go {}", deadline,
                     jobs_go ? "from " + format_time(*jobs_go) : "now");
}

Json deadline_json(const DeadlineStatus& deadline) {
  Json json{{"due", format_time(deadline.due)}, {"atRisk", !deadline.risk.empty()}};
  put_time(json, "jobsGoAt", deadline.jobs_go);
  put_text(json, "risk", deadline.risk);
  return json;
}

const DriverRolloutStatus* PolicyStatus::driver(std::string_view name) const {
  const auto found = std::find_if(drivers.begin(), drivers.end(), [&](const auto& it) { return it.name == name; });
  return found == drivers.end() ? nullptr : &*found;
}

Json policy_status_json(const PolicyStatus& status, const Json& before, WallTime now) {
  Json json{{"observedGeneration", status.observed_generation},
            {"phase", name_of(status.phase)},
            {"nodes", counts_json(status.nodes)},
            {"states", status.states},
            {"blockedBy", Json::array()},
            {"drivers", Json::array()}};
  put_text(json, "stage", status.stage);
  if (status.paused) json["paused"] = true;
  status.activity.add_to(json["conditions"], before, now);
  for (Json& made : json["conditions"]) made["observedGeneration"] = status.observed_generation;
  put_time(json, "estimatedFinish", status.estimated_finish);
  for (const auto& block : status.blocked_by) {
    Json entry{{"reason", name_of(block.reason)}, {"message", block.message}, {"nodes", block.nodes}};
    put_text(entry, "driver", block.driver);
    json["blockedBy"].push_back(std::move(entry));
  }
  for (const auto& driver : status.drivers) json["drivers"].push_back(driver_entry_json(driver));
  return json;
}

Json status_patch(const Json& live, const Json& wanted, const LastStatusWrite& last) {
  if (wanted == live || (wanted == last.sent && live == last.stored)) return nullptr;
  return replacing_patch(live, wanted);
}

PolicyStatus read_policy_status(const Json& status) {
  PolicyStatus read;
  read.observed_generation = number_at(status, {"observedGeneration"});
  read.phase = phase_names.parse(text_at(status, {"phase"}), RolloutPhase::unknown);
  read.paused = flag_at(status, {"paused"});
  read.activity = Activity::read(at(status, {"conditions"}));
  read.stage = text_at(status, {"stage"});
  read.nodes = read_counts(at(status, {"nodes"}));
  read.estimated_finish = time_at(status, "estimatedFinish");
  for (const auto& state : at(status, {"states"}).items()) read.states[state.key()] = number_at(state.value(), {});
  for (const Json& block : at(status, {"blockedBy"})) {
    read.blocked_by.push_back({text_at(block, {"driver"}),
                               reason_names.parse(text_at(block, {"reason"}), BlockReason::unknown),
                               text_at(block, {"message"}), count_at(block, "nodes")});
  }
  for (const Json& entry : at(status, {"drivers"})) read.drivers.push_back(read_driver_entry(entry));
  return read;
}

std::string approval_key(const std::string& driver) {
  return "approved.gpufleet.io/" + driver;
}

std::string approval_value(const RolloutProgress& progress) {
  return fmt::format("{}.{}.{}", progress.spec_hash.text(), progress.round, progress.stage);
}

Result<Json> approval_patch(const Object& policy, const std::string& driver) {
  Json annotations = Json::object();
  for (const auto& entry : read_policy_status(at(policy.body, {"status"})).drivers) {
    if (entry.approval.empty() || (!driver.empty() && entry.name != driver)) continue;
    annotations[approval_key(entry.name)] = entry.approval;
  }
  if (annotations.empty()) {
    return failure(fmt::format("RolloutPolicy {} has no stage{} that awaits approval", policy.name,
                               driver.empty() ? "" : " of driver " + driver));
  }
  return Json{{"metadata", {{"annotations", annotations}}}};
}

}  // namespace gpufleet::rules::rollout
