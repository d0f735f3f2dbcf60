#include "rules/rollout/explain.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace gpufleet::rules::rollout {
namespace {

constexpr std::array<std::string_view, 7> phases_by_weight{phase::invalid,     phase::halted,      phase::rolling_back,
                                                           phase::rolled_back, phase::progressing, phase::waiting,
                                                           phase::idle};

std::string halt_message(const Track& track) {
  const DriverView& driver = track.mirror->driver();
  return fmt::format("failed nodes of driver {} on version {} reached the maxFailedNodes of {}; {}", driver.id,
                     driver.version, track.record.halted_at,
                     track.record.roll_back ? "it rolls back if there is a template that every node ran"
                                            : "change the driver's spec, or raise the limit, to go on");
}

/// The limit that the next node has met, when no gate is shut.
std::optional<Block> pace_block(const Track& track, WallTime now) {
  const Mirror& mirror = *track.mirror;
  const Governor& governor = *track.governor;
  const Policy& policy = governor.policy;
  const auto block = [&](const char* why, std::string message) {
    return Block{mirror.driver().id, why, std::move(message), mirror.queue().size()};
  };
  if (mirror.queue().size() == 0) return std::nullopt;
  if (!stage_has_room(track.record, track.inputs(now))) {
    return block(reason::budget, fmt::format("stage {} of driver {} has all its nodes, and they have yet to finish",
                                             track.record.stage, mirror.driver().id));
  }
  if (policy.topology && std::ssize(governor.domains) >= policy.topology->max_domains && !mirror.first(false)) {
    return block(reason::topology,
                 fmt::format("the maxDomains of {} for {} is reached; {:?} is in flight", policy.topology->max_domains,
                             policy.topology->key, governor.domains.begin()->first));
  }
  if (governor.budget_full() && policy.max_unavailable) {
    return block(reason::budget,
                 fmt::format("the policy's maxUnavailable of {} is reached, counting cordoned, NotReady and upgrading "
                             "nodes of all its drivers",
                             policy.max_unavailable->text()));
  }
  if (mirror.budget().slots_free() == 0) return block(reason::budget, mirror.budget().shortage());
  return std::nullopt;
}

void add_pod_blocks(const Track& track, bool workloads_known, std::vector<Block>& blocks) {
  const Mirror& mirror = *track.mirror;
  const Policy& policy = track.governor->policy;
  const std::string& driver = mirror.driver().id;
  const auto waiting = mirror.budget().counts().waiting;
  if (policy.needs_workloads() && !workloads_known && waiting > 0) {
    blocks.push_back({driver, reason::protected_workload, "the pods of all namespaces are not yet listed", waiting});
  } else if (policy.protect && track.protected_nodes > 0) {
    blocks.push_back({driver, reason::protected_workload,
                      fmt::format("pods that match {} run on these nodes", abridge(policy.protect->text(), 200)),
                      track.protected_nodes});
  }
  const auto& budgets = mirror.refusing_pdbs();
  if (budgets.empty()) return;
  Block refused{driver, reason::disruption_budget,
                fmt::format("evictions are refused by PodDisruptionBudget {}{}", budgets.begin()->first,
                            budgets.size() > 1 ? fmt::format(" and {} more", budgets.size() - 1) : ""),
                0};
  for (const auto& [name, nodes] : budgets) refused.nodes += nodes;
  blocks.push_back(refused);
}

std::vector<Block> blocks_of(const Track& track, bool workloads_known, WallTime now) {
  const DriverView& driver = track.mirror->driver();
  std::vector<Block> blocks;
  if (driver.rolled_back) {
    blocks.push_back(
        {driver.id, reason::rolled_back,
         fmt::format("driver {} is rolled back from version {} until its spec changes", driver.id, driver.version), 0});
  }
  const auto gates = gates_of(track, now);
  for (const auto& gate : gates) {
    if (gate.reason == reason::halted || (gate.nodes > 0 && gate.reason != reason::invalid_policy)) {
      blocks.push_back(gate);
    }
  }
  if (const auto pace = gates.empty() ? pace_block(track, now) : std::nullopt) blocks.push_back(*pace);
  add_pod_blocks(track, workloads_known, blocks);
  return blocks;
}

const char* phase_of(const Track& track) {
  const Mirror& mirror = *track.mirror;
  if (track.governor->policy.problem) return phase::invalid;
  if (track.halted()) return phase::halted;
  if (mirror.driver().rolled_back) return mirror.remaining() > 0 ? phase::rolling_back : phase::rolled_back;
  if (mirror.remaining() == 0) return phase::idle;
  return mirror.budget().counts().slots_used > 0 ? phase::progressing : phase::waiting;
}

/// How many of the driver's nodes can be expected to go at once.
std::int64_t width_of(const Track& track) {
  const Governor& governor = *track.governor;
  const Queue& queue = track.mirror->queue();
  const auto slots_used = track.mirror->budget().counts().slots_used;
  auto width = track.mirror->budget().slots_allowed();
  if (governor.unavailable_allowed) {
    const auto sharers = std::count_if(governor.tracks.begin(), governor.tracks.end(),
                                       [](const auto& other) { return other.second.mirror->remaining() > 0; });
    width = std::min(width, (*governor.unavailable_allowed + sharers - 1) / std::max<std::int64_t>(1, sharers));
  }
  if (governor.policy.topology && queue.groups() > 0) {
    const auto domains = std::min(governor.policy.topology->max_domains, queue.groups());
    width = std::min(width, std::max(slots_used, domains * queue.size() / queue.groups()));
  }
  return width;
}

DriverRolloutStatus driver_status_of(const Track& track, WallTime now) {
  const StageInputs inputs = track.inputs(now);
  const NodeCounts& counts = inputs.counts;
  DriverRolloutStatus status;
  status.name = inputs.driver.id;
  status.version = inputs.driver.version;
  status.phase = phase_of(track);
  status.record = track.record;
  status.stages = std::ssize(inputs.policy.stages) + 1;
  status.nodes = {counts.expected, counts.settled, counts.waiting, 0, counts.in(UpgradeState::failed)};
  for (std::size_t index = 0; index < counts.by_state.size(); ++index) {
    const auto state = static_cast<UpgradeState>(index);
    if (in_flight(state) && state != UpgradeState::failed) status.nodes.in_flight += counts.in(state);
  }
  if (inputs.remaining == 0 || track.halted()) return status;
  status.soak_until = soak_until(track.record, inputs);
  if (needs_approval(track.record, inputs)) status.approval = approval_value(track.record);
  if (track.protected_nodes == 0) status.estimated_finish = estimate_finish(track.record, inputs, width_of(track));
  return status;
}

void sum_up_drivers(PolicyStatus& status) {
  const auto weight = [](const std::string& name) {
    return std::find(phases_by_weight.begin(), phases_by_weight.end(), name);
  };
  const DriverRolloutStatus* last = nullptr;
  bool all_estimated = true;
  for (const auto& driver : status.drivers) {
    if (weight(driver.phase) < weight(status.phase)) status.phase = driver.phase;
    status.nodes.total += driver.nodes.total;
    status.nodes.settled += driver.nodes.settled;
    status.nodes.waiting += driver.nodes.waiting;
    status.nodes.in_flight += driver.nodes.in_flight;
    status.nodes.failed += driver.nodes.failed;
    if (driver.phase == phase::idle || driver.phase == phase::rolled_back) continue;
    if (driver.record.stage > 0 && (last == nullptr || driver.record.stage < last->record.stage)) last = &driver;
    all_estimated = all_estimated && driver.estimated_finish;
    status.estimated_finish = std::max(status.estimated_finish, driver.estimated_finish);
  }
  if (!all_estimated) status.estimated_finish.reset();
  if (last != nullptr) status.stage = fmt::format("{}/{}", std::min(last->record.stage, last->stages), last->stages);
}

}  // namespace

std::vector<Block> gates_of(const Track& track, WallTime now) {
  const Governor& governor = *track.governor;
  const StageInputs inputs = track.inputs(now);
  std::vector<Block> gates;
  const auto shut = [&](const char* why, std::string message) {
    gates.push_back({inputs.driver.id, why, std::move(message), inputs.counts.waiting});
  };
  if (inputs.policy.problem) {
    shut(reason::invalid_policy, abridge(inputs.policy.problem->message()));
    return gates;
  }
  if (track.halted()) shut(reason::halted, halt_message(track));
  if (inputs.policy.paused) shut(reason::paused, "spec.paused is set");
  if (!track.halted()) {
    for (auto& hold : stage_holds(track.record, inputs)) gates.push_back(std::move(hold));
  }
  if (!governor.window_open) {
    shut(reason::outside_window, governor.window_changes
                                     ? "the next window opens at " + format_time(*governor.window_changes)
                                     : "no window is open");
  }
  return gates;
}

PolicyStatus status_of(const Governor& governor, bool workloads_known, WallTime now) {
  const Policy& policy = governor.policy;
  PolicyStatus status;
  status.observed_generation = policy.source->generation;
  status.phase = !policy.problem ? phase::idle : phase::invalid;
  for (const auto& [driver, track] : governor.tracks) {
    status.drivers.push_back(driver_status_of(track, now));
    for (auto& block : blocks_of(track, workloads_known, now)) status.blocked_by.push_back(std::move(block));
    const auto& by_state = track.mirror->budget().counts().by_state;
    for (std::size_t index = 1; index < by_state.size(); ++index) {
      if (by_state[index] > 0) status.states[std::string(upgrade_state_names[index])] += by_state[index];
    }
  }
  sum_up_drivers(status);
  if (policy.problem) {
    status.blocked_by.insert(status.blocked_by.begin(),
                             {"", reason::invalid_policy, abridge(policy.problem->message()), status.nodes.waiting});
  }
  return status;
}

std::string queue_reason(const Mirror& mirror, WallTime now) {
  std::vector<std::string> limits;
  for (const Track* track : mirror.tracks()) {
    const Policy& policy = track->governor->policy;
    if (const auto gates = gates_of(*track, now); !gates.empty()) {
      return fmt::format("waiting for RolloutPolicy {} ({}): {}", policy.name(), gates[0].reason, gates[0].message);
    }
    std::vector<std::string> own;
    if (!policy.stages.empty() && !mirror.driver().rolled_back) own.emplace_back("stages");
    if (policy.max_unavailable) own.push_back("maxUnavailable " + policy.max_unavailable->text());
    if (const auto& topology = policy.topology) {
      own.push_back(fmt::format("maxDomains {} of {}", topology->max_domains, topology->key));
    }
    if (!own.empty()) limits.push_back(fmt::format("RolloutPolicy {} ({})", policy.name(), fmt::join(own, ", ")));
  }
  limits.push_back("the upgradePolicy of driver " + mirror.driver().id);
  return fmt::format("waiting for a slot under {}", fmt::join(limits, " and "));
}

}  // namespace gpufleet::rules::rollout
