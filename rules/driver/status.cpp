#include "rules/driver/status.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "rules/model/event.hpp"

namespace gpufleet::rules {
namespace {

std::string describe_rollout(const NodeCounts& counts, const std::string& blocked) {
  std::string text = fmt::format("{} of {} nodes are up to date", counts.settled, counts.expected);
  for (auto state = UpgradeState::required; state != UpgradeState::done;
       state = static_cast<UpgradeState>(static_cast<int>(state) + 1)) {
    if (counts.in(state) > 0) text += fmt::format(", {} {}", counts.in(state), name_of(state));
  }
  return counts.waiting > 0 && !blocked.empty() ? fmt::format("{}; {}", text, blocked) : text;
}

Json condition(const char* type, bool holds, const DriverStatus& driver, const char* otherwise, const Json& before,
               WallTime now) {
  Json made = {{"type", type},
               {"status", holds ? "True" : "False"},
               {"reason", holds ? driver.reason : otherwise},
               {"message", holds ? abridge(driver.message, 4000) : ""},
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

std::optional<DriverStatus> driver_status(const DriverFindings& plan, const Progress& progress) {
  if (plan.undecided || (plan.view && plan.view != progress.view)) return std::nullopt;
  DriverStatus driver{plan.state, plan.reason, plan.message};
  driver.error = plan.reason == "ReconcileFailed" || plan.reason == "ConflictingNodeSelector";
  if (plan.view) driver.counts = progress.counts;
  if (!plan.view || !plan.state.empty()) return driver;

  const NodeCounts& counts = progress.counts;
  const bool ready = plan.waiting.empty() && counts.settled == counts.expected && !plan.view->rolled_back;
  const char* not_ready = plan.source->kind == cluster_policies ? "OperandNotReady" : "DriverNotReady";
  driver.state = ready ? "ready" : "notReady";
  driver.reason = ready ? "Reconciled" : not_ready;
  if (plan.view->rolled_back) driver.reason = "RolledBack";
  driver.message = describe_rollout(counts, progress.blocked);
  if (!plan.waiting.empty()) driver.message += "; " + plan.waiting;
  if (plan.view->rolled_back) driver.message += "; a RolloutPolicy has rolled this spec back, until it is changed";
  return driver;
}

Json status_json(const DriverStatus& driver, const Object& source, const Json& before,
                 const std::string& namespace_name, WallTime now) {
  const bool ready = driver.state == "ready";
  Json status = {{"state", driver.state},
                 {"namespace", namespace_name},
                 {"observedGeneration", source.generation},
                 {"nodes", nullptr},
                 {"conditions", Json::array({condition("Ready", ready, driver, "Error", before, now),
                                             condition("Error", !ready, driver, "Ready", before, now)})}};
  // Upstream's CRDs drop status.observedGeneration, but keep a condition's.
  for (Json& made : status["conditions"]) made["observedGeneration"] = source.generation;
  if (!driver.counts) return status;
  Json by_state = Json::object();
  for (std::size_t state = 1; state < upgrade_state_names.size(); ++state) {
    // In a merge patch, null removes the count of a state that no node is in any more.
    const std::int64_t count = driver.counts->by_state[state];
    by_state[std::string(upgrade_state_names[state])] = count > 0 ? Json(count) : Json();
  }
  status["nodes"] = {{"total", driver.counts->total}, {"upToDate", driver.counts->settled}, {"byState", by_state}};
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
