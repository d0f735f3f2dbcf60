#pragma once

#include <unordered_map>

#include "rules/admission/canaries.hpp"
#include "rules/admission/queue.hpp"
#include "rules/admission/upgrade_budget.hpp"
#include "rules/rollout/deadline.hpp"
#include "rules/rollout/policy.hpp"
#include "rules/rollout/status.hpp"

namespace gpufleet::rules::admission {

/// How a rollout stands to its deadline. Walking the windows is slow, so the times are kept while the work is the same.
struct DeadlineState {
  rollout::DeadlineWork work;
  std::int64_t generation = 0;             // of the policy
  std::optional<WallTime> last_safe;       // the latest start that leaves room to spare
  std::optional<WallTime> last_possible;   // and that which leaves none
  std::optional<WallTime> narrowed_since;  // nodes that are out of service have left room for only part of a wave
  std::optional<rollout::DeadlineStatus> status;
  bool risk_announced = false;
};

/// One driver's rollout under one policy.
struct DriverRollout {
  rollout::RolloutProgress progress;
  rollout::RolloutProgress stored;  // as the policy's status has it
  rollout::RolloutProgress asked;   // as it was when its status was last asked to be stored
  bool roll_back_asked = false;
  Canaries canaries;
  DeadlineState deadline;

  /// Whether the policy's status has all that a new leader could not find by itself.
  bool milestones_are_stored() const;
  bool is_at_rest() const;
};

/// What the nodes of all a policy's drivers use of its limits. A node that moves between two of them is counted by
/// both, so the maps go from a node's UID to the number of drivers that count it.
struct PolicyUsage {
  std::unordered_map<std::string, std::int64_t> unavailable;
  std::unordered_map<std::string, std::int64_t> in_flight;
  ActiveDomains domains;
  std::int64_t nodes = 0;  // that belong to those drivers

  void count(const rollout::Policy& policy, const UpgradeBudget::Entry& entry, int sign);
};

/// Whether a policy's windows are open. Finding their next change is slow, so the answer is kept until then.
struct WindowState {
  bool open = true;
  std::optional<WallTime> changes;
  WallTime read_at = WallTime::max();

  void refresh(const rollout::Windows& windows, WallTime now);
};

/// One RolloutPolicy at work. A driver that none covers is under an empty one, which has no name.
struct PolicyState {
  rollout::Policy policy;
  std::map<std::string, DriverRollout> rollouts;  // by driver
  PolicyUsage usage;
  std::int64_t announced_generation = 0;
  bool announced_paused = false;
  rollout::HealthSources health;
  std::set<std::string> named_by_query;   // nodes, in the last answer to its health query
  std::set<std::string> named_since_gap;  // those in every answer since there last was none
  bool has_milestone = false;             // that its status lacks, and that no decision has named yet

  // Brought up to date before each admission.
  bool complete = false;  // every node of its drivers has reported
  std::optional<std::int64_t> unavailable_allowed;
  WindowState window;
};

}  // namespace gpufleet::rules::admission
