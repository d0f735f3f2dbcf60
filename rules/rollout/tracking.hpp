#pragma once

// What Rollout keeps of each policy, each driver and each pair of them.

#include "rules/admission/upgrade_budget.hpp"
#include "rules/rollout/queue.hpp"
#include "rules/rollout/stages.hpp"

namespace gpufleet::rules::rollout {

/// The pods that are not finished, by node name and UID.
using PodsByNode = std::unordered_map<std::string, std::map<std::string, WorkloadPtr>>;

struct Governor;
class Mirror;

/// One driver under one policy.
struct Track {
  Governor* governor = nullptr;
  Mirror* mirror = nullptr;
  RolloutProgress record;
  RolloutProgress stored;  // as the policy's status has it
  bool caught_up = false;
  bool roll_back_asked = false;
  std::int64_t protected_nodes = 0;  // that wait for this policy's protectSelector

  StageInputs inputs(WallTime now) const;
  bool halted() const;
};

/// One policy, and what it counts over all its drivers.
struct Governor {
  Policy policy;
  std::map<std::string, Track> tracks;  // by driver
  std::int64_t stored_generation = 0;
  std::int64_t announced_generation = 0;
  /// By node UID, in how many ledgers it counts: during a hand-over, in two.
  std::unordered_map<std::string, std::int64_t> unavailable;
  std::unordered_map<std::string, std::int64_t> slots;  // the same, for those in flight
  ActiveDomains domains;

  // As of the last call of `survey`.
  bool complete = false;
  std::optional<std::int64_t> unavailable_allowed;
  bool window_open = true;
  WallTime window_read_at = WallTime::max();
  std::optional<WallTime> window_changes;

  void survey(WallTime now);
  bool budget_full() const { return unavailable_allowed && std::ssize(unavailable) >= *unavailable_allowed; }
  bool slots_full() const { return unavailable_allowed && std::ssize(slots) >= *unavailable_allowed; }
};

/// A copy of one driver's ledger, with the indexes that its policies need. It keeps its governors' counts too.
class Mirror {
 public:
  explicit Mirror(const PodsByNode& workloads) : workloads_(&workloads) {}

  void set_driver(const DriverViewPtr& driver, const std::vector<NodeEpoch>& expected);
  /// Takes these tracks and indexes every node for them. Their counts must have been cleared.
  void reindex(std::vector<Track*> tracks);
  void record(const NodeReport& report, WallTime now);
  void forget(const NodeEpoch& node);
  void grant(const std::string& uid);
  void revoke(const std::string& uid);
  /// Call with -1 before the node's workloads change, and with +1 afterwards.
  void count_if_queued(const std::string& node_name, int sign);

  /// The node that would go next, if budgets and stages had room for any node, or only for a cordoned one.
  const NodeReport* first(bool only_cordoned) const;

  const UpgradeBudget& budget() const { return budget_; }
  const DriverView& driver() const { return *budget_.driver(); }
  const std::vector<Track*>& tracks() const { return tracks_; }
  const Queue& queue() const { return queue_; }  // without protected nodes
  std::int64_t remaining() const { return remaining_; }
  std::int64_t failed() const { return std::ssize(failed_); }
  /// Why each protected node waits, by UID.
  const std::map<std::string, std::string>& protected_nodes() const { return protected_; }
  /// The PodDisruptionBudgets that refuse evictions, and on how many nodes.
  const std::map<std::string, std::int64_t>& refusing_pdbs() const { return refusing_pdbs_; }

 private:
  struct Attempt {
    SpecHash spec_hash;
    std::optional<WallTime> since;  // unset if it began before this leader
  };

  template <class Edit>
  void change(const std::string& uid, Edit edit);
  void count(const UpgradeBudget::Entry& entry, int sign);
  void count_waiting(const Node& node, int sign);
  void follow_attempt(const NodeReport& report, WallTime now);
  Queue::Domains domains_of(const Node& node) const;

  const PodsByNode* workloads_;
  UpgradeBudget budget_;
  std::vector<Track*> tracks_;
  Queue queue_;
  Queue cordoned_queue_;
  std::int64_t remaining_ = 0;
  std::set<std::string> failed_;
  std::unordered_map<std::string, Attempt> attempts_;
  std::map<std::string, std::string> protected_;
  std::map<std::string, std::int64_t> refusing_pdbs_;
};

}  // namespace gpufleet::rules::rollout
