#include "rules/rollout/rollout.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "rules/rollout/explain.hpp"

namespace gpufleet::rules::rollout {
namespace {

void wake_by(Decisions& decisions, const std::optional<WallTime>& time) {
  if (time && (!decisions.wake || *time < *decisions.wake)) decisions.wake = time;
}

/// Whether a new leader could work out how much of the stage is used.
bool size_is_stored(const Track& track, WallTime now) {
  return current_stage(track.record, track.inputs(now)) == nullptr ||
         (track.stored.round == track.record.round && track.stored.total >= track.record.total);
}

bool milestones_are_stored(const Track& track) {
  const auto milestones = [](const RolloutProgress& record) {
    return std::tie(record.spec_hash, record.round, record.stage, record.stage_ended, record.halted_at,
                    record.roll_back);
  };
  return milestones(track.record) == milestones(track.stored);
}

bool gates_are_open(const Mirror& mirror, WallTime now) {
  return std::all_of(mirror.tracks().begin(), mirror.tracks().end(),
                     [&](const Track* track) { return gates_of(*track, now).empty() && size_is_stored(*track, now); });
}

const NodeReport* next_within_budgets(const Mirror& mirror, WallTime now) {
  // A node that is cordoned already makes no more nodes unavailable.
  bool only_cordoned = mirror.budget().slots_free() == 0;
  for (const Track* track : mirror.tracks()) {
    if (!stage_has_room(track->record, track->inputs(now)) || track->governor->slots_full()) return nullptr;
    only_cordoned = only_cordoned || track->governor->budget_full();
  }
  const NodeReport* next = mirror.first(only_cordoned);
  return next != nullptr && mirror.budget().admits(next->node->uid) ? next : nullptr;
}

}  // namespace

bool WorkloadFilter::keeps(const Workload& pod) const {
  if (pod.node.empty() || pod.phase == Phase::finished) return false;
  return pod.uses_gpu ||
         std::any_of(protect.begin(), protect.end(), [&](const Selector& it) { return it.matches(pod.labels); });
}

void Rollout::set_inputs(const std::vector<ObjectPtr>& policies, const std::vector<Governed>& drivers) {
  const bool policies_changed = set_policies(policies);
  if (set_drivers(drivers) || policies_changed) link();
  for (auto& [driver, mirror] : mirrors_) {
    for (Track* track : mirror.tracks()) {
      follow_revision(track->record, mirror.driver());
      track->roll_back_asked = track->roll_back_asked && track->record.roll_back;
    }
  }
}

bool Rollout::set_policies(const std::vector<ObjectPtr>& policies) {
  bool changed = std::erase_if(governors_, [&](const auto& known) {
                   return std::none_of(policies.begin(), policies.end(), [&](const ObjectPtr& object) {
                     return object->name == known.first && object->uid == known.second.policy.source->uid;
                   });
                 }) > 0;
  for (const auto& object : policies) {
    const auto [place, added] = governors_.try_emplace(object->name);
    Governor& governor = place->second;
    const ObjectPtr before = std::exchange(governor.policy.source, object);
    if (!added && (before == object || at(before->body, {"spec"}) == at(object->body, {"spec"}))) continue;
    changed = true;
    governor.policy = read_policy(object);
    governor.window_read_at = WallTime::max();
    if (!added) continue;
    const auto status = read_policy_status(at(object->body, {"status"}));
    for (const auto& entry : status.drivers) governor.tracks[entry.name].record = entry.record;
    governor.announced_generation = status.observed_generation;
    set_stored(object->name, status);
  }
  return changed;
}

bool Rollout::set_drivers(const std::vector<Governed>& drivers) {
  bool changed = false;
  std::set<std::string_view> listed;
  for (const auto& governed : drivers) {
    const auto [place, added] = mirrors_.try_emplace(governed.driver->id, workloads_);
    place->second.set_driver(governed.driver, governed.expected);
    listed.insert(governed.driver->id);
    changed = changed || added;
  }
  return std::erase_if(mirrors_, [&](const auto& known) { return !listed.contains(known.first); }) > 0 || changed;
}

void Rollout::link() {
  for (auto& named : governors_) {
    Governor& governor = named.second;
    governor.unavailable.clear();
    governor.slots.clear();
    governor.domains.clear();
    std::erase_if(governor.tracks, [&](const auto& track) {
      return !mirrors_.contains(track.first) || !governor.policy.covers(track.first);
    });
  }
  for (auto& [driver, mirror] : mirrors_) {
    std::vector<Track*> tracks;
    for (auto& [name, governor] : governors_) {
      if (!governor.policy.covers(driver)) continue;
      Track& track = governor.tracks[driver];
      track.governor = &governor;
      track.mirror = &mirror;
      track.protected_nodes = 0;
      tracks.push_back(&track);
    }
    mirror.reindex(std::move(tracks));
  }
}

void Rollout::record(const std::string& driver, const NodeReport& report, WallTime now) {
  if (const auto found = mirrors_.find(driver); found != mirrors_.end()) found->second.record(report, now);
}

void Rollout::forget(const std::string& driver, const NodeEpoch& node) {
  if (const auto found = mirrors_.find(driver); found != mirrors_.end()) found->second.forget(node);
}

void Rollout::revoke(const std::string& driver, const std::string& uid) {
  if (const auto found = mirrors_.find(driver); found != mirrors_.end()) found->second.revoke(uid);
}

void Rollout::set_stored(const std::string& policy, const PolicyStatus& status) {
  const auto found = governors_.find(policy);
  if (found == governors_.end()) return;
  found->second.stored_generation = status.observed_generation;
  for (auto& [driver, track] : found->second.tracks) {
    const DriverRolloutStatus* entry = status.driver(driver);
    track.stored = entry == nullptr ? RolloutProgress{} : entry->record;
  }
}

std::optional<WorkloadFilter> Rollout::workload_filter() const {
  std::optional<WorkloadFilter> filter;
  for (const auto& [name, governor] : governors_) {
    if (!governor.policy.needs_workloads()) continue;
    if (!filter) filter.emplace();
    if (governor.policy.protect) filter->protect.push_back(*governor.policy.protect);
  }
  return filter;
}

void Rollout::set_workload(const WorkloadPtr& pod, bool gone) {
  for (auto& [driver, mirror] : mirrors_) mirror.count_if_queued(pod->node, -1);
  auto& pods = workloads_[pod->node];
  pods[pod->uid] = pod;
  if (gone || pod->phase == Phase::finished) pods.erase(pod->uid);
  if (pods.empty()) workloads_.erase(pod->node);
  for (auto& [driver, mirror] : mirrors_) mirror.count_if_queued(pod->node, +1);
}

void Rollout::drop_workloads() {
  workloads_fresh_ = false;
  workloads_.clear();
  link();
}

Decisions Rollout::decide(WallTime now) {
  Decisions decisions;
  for (auto& [name, governor] : governors_) {
    const Policy& policy = governor.policy;
    governor.survey(now);
    wake_by(decisions, governor.window_changes);
    const auto generation = policy.source->generation;
    if (std::exchange(governor.announced_generation, generation) != generation && policy.problem) {
      decisions.events.push_back({policy.source, {true, reason::invalid_policy, abridge(policy.problem->message())}});
    }
    if (governor.stored_generation != generation) decisions.store_now = true;
    for (auto& [driver, track] : governor.tracks) {
      if (track.mirror->budget().complete()) step(track, now, decisions);
    }
  }
  if (fresh_) admit(now, decisions);
  return decisions;
}

void Rollout::step(Track& track, WallTime now, Decisions& decisions) {
  const StageInputs inputs = track.inputs(now);
  if (!std::exchange(track.caught_up, true)) catch_up(track.record, track.stored, inputs);
  for (auto& event : advance(track.record, inputs))
    decisions.events.push_back({inputs.policy.source, std::move(event)});
  if (track.record.roll_back && !std::exchange(track.roll_back_asked, true)) {
    decisions.roll_backs.push_back(track.mirror->budget().driver());
    if (!track.stored.roll_back) {
      decisions.events.push_back(
          {inputs.policy.source,
           {true, phase::rolling_back,
            fmt::format("driver {}: returning to the last template that every node ran", inputs.driver.id)}});
    }
  }
  if (!milestones_are_stored(track) || !size_is_stored(track, now)) decisions.store_now = true;
  wake_by(decisions, next_step_at(track.record, inputs));
}

bool Rollout::informed(const Mirror& mirror) const {
  return std::all_of(mirror.tracks().begin(), mirror.tracks().end(), [&](const Track* track) {
    return track->governor->complete && (workloads_fresh_ || !track->governor->policy.needs_workloads());
  });
}

void Rollout::admit(WallTime now, Decisions& decisions) {
  // The driver with the fewest slots has the next turn, so that one cannot take all of a shared budget.
  std::set<std::pair<std::int64_t, std::string_view>> turns;
  for (const auto& [driver, mirror] : mirrors_) {
    if (mirror.queue().size() == 0 || !informed(mirror) || !gates_are_open(mirror, now)) continue;
    turns.emplace(mirror.budget().counts().slots_used, driver);
  }
  while (!turns.empty()) {
    const std::string_view driver = turns.extract(turns.begin()).value().second;
    Mirror& mirror = mirrors_.at(std::string(driver));
    const NodeReport* next = next_within_budgets(mirror, now);
    if (next == nullptr) continue;
    decisions.permits.push_back({std::string(driver), next->node, next->epoch});
    mirror.grant(next->node->uid);
    turns.emplace(mirror.budget().counts().slots_used, driver);
  }
}

std::optional<PolicyStatus> Rollout::status(const std::string& policy, WallTime now) const {
  const auto found = governors_.find(policy);
  if (found == governors_.end() || !found->second.complete) return std::nullopt;
  return status_of(found->second, workloads_fresh_, now);
}

std::optional<Waiting> Rollout::waiting(const std::string& driver, WallTime now) const {
  const auto found = mirrors_.find(driver);
  if (found == mirrors_.end() || !informed(found->second)) return std::nullopt;
  return Waiting{queue_reason(found->second, now), found->second.protected_nodes()};
}

}  // namespace gpufleet::rules::rollout
