#include "rules/status.hpp"

#include <fmt/format.h>

#include "rules/event.hpp"

namespace gpufleet::rules {
namespace {

std::string describe_rollout(const Census& census, const std::string& blocked) {
  std::string text = fmt::format("{} of {} nodes are up to date", census.settled, census.expected);
  for (auto state = UpgradeState::required; state != UpgradeState::done;
       state = static_cast<UpgradeState>(static_cast<int>(state) + 1)) {
    if (census.in(state) > 0) text += fmt::format(", {} {}", census.in(state), name_of(state));
  }
  return census.waiting > 0 && !blocked.empty() ? fmt::format("{}; {}", text, blocked) : text;
}

Json condition(const char* type, bool holds, const Standing& standing, const char* otherwise, const Json& before,
               WallTime now) {
  Json made = {{"type", type},
               {"status", holds ? "True" : "False"},
               {"reason", holds ? standing.reason : otherwise},
               {"message", holds ? abridge(standing.message, 4000) : ""},
               {"lastTransitionTime", format_time(now)}};
  for (const Json& earlier : at(before, {"conditions"})) {
    const std::string since = text_at(earlier, {"lastTransitionTime"});
    if (at(earlier, {"type"}) == type && at(earlier, {"status"}) == made["status"] && !since.empty()) {
      made["lastTransitionTime"] = since;
    }
  }
  return made;
}

}  // namespace

std::optional<Standing> standing_of(const DriverPlan& plan, const Progress& progress) {
  if (plan.undecided || (plan.view && plan.view != progress.view)) return std::nullopt;
  Standing standing{plan.state, plan.reason, plan.message};
  standing.error = plan.reason == "ReconcileFailed" || plan.reason == "ConflictingNodeSelector";
  if (plan.view) standing.census = progress.census;
  if (!plan.view || !plan.state.empty()) return standing;

  const Census& census = progress.census;
  const bool ready = plan.waiting.empty() && census.settled == census.expected && !plan.view->rolled_back;
  const char* not_ready = plan.source->kind == Kind::cluster_policy ? "OperandNotReady" : "DriverNotReady";
  standing.state = ready ? "ready" : "notReady";
  standing.reason = ready ? "Reconciled" : not_ready;
  if (plan.view->rolled_back) standing.reason = "RolledBack";
  standing.message = describe_rollout(census, progress.blocked);
  if (!plan.waiting.empty()) standing.message += "; " + plan.waiting;
  if (plan.view->rolled_back) standing.message += "; a RolloutPolicy has rolled this spec back, until it is changed";
  return standing;
}

Json status_json(const Standing& standing, const Object& source, const Json& before, const std::string& namespace_name,
                 WallTime now) {
  const bool ready = standing.state == "ready";
  Json status = {{"state", standing.state},
                 {"namespace", namespace_name},
                 {"observedGeneration", source.generation},
                 {"nodes", nullptr},
                 {"conditions", Json::array({condition("Ready", ready, standing, "Error", before, now),
                                             condition("Error", !ready, standing, "Ready", before, now)})}};
  // Upstream's CRDs drop status.observedGeneration, but keep a condition's.
  for (Json& made : status["conditions"]) made["observedGeneration"] = source.generation;
  if (!standing.census) return status;
  Json by_state = Json::object();
  for (std::size_t state = 1; state < upgrade_state_names.size(); ++state) {
    // In a merge patch, null removes the count of a state that no node is in any more.
    const std::int64_t count = standing.census->by_state[state];
    by_state[std::string(upgrade_state_names[state])] = count > 0 ? Json(count) : Json();
  }
  status["nodes"] = {{"total", standing.census->total}, {"upToDate", standing.census->settled}, {"byState", by_state}};
  return status;
}

bool status_agrees(const Json& wanted, const Json& live) {
  if (!live.is_object()) return false;
  Json patched = live;
  patched.merge_patch(wanted);
  if (!live.contains("observedGeneration")) {
    patched.erase("observedGeneration");
    patched.erase("nodes");
  }
  return patched == live;
}

}  // namespace gpufleet::rules
