#pragma once

#include <unordered_map>

#include "rules/upgrade_state.hpp"
#include "rules/views.hpp"

namespace gpufleet::rules {

/// What a node tells the keeper of a budget.
struct NodeReport {
  NodePtr node;
  std::uint64_t epoch = 0;
  UpgradeState state = UpgradeState::none;
  bool member = true;    // false if it belongs to another driver now, and only still holds this one's slot
  bool expected = true;  // it should run the driver: not skipped, not turned off
  bool settled = false;  // it runs the current revision, ready, and is back in service
  bool skipped = false;
  bool wants_slot = false;  // only the budget keeps it from starting
  bool holds_slot = false;  // in flight, or a write that would put it in flight may yet be applied
  bool in_place = false;    // the upgrade that it wants or has begun evicts nothing
  bool exposed = false;     // its workloads run on, and its next driver pod is not yet made
  bool answers_grant = false;
  /// When in flight: the driver revision that it last tried to install. Empty if upstream admitted it.
  std::string revision;
  std::string blocking_budget;  // the PodDisruptionBudget that refuses an eviction, as "namespace/name"

  /// The skip label on a failed node frees its parallel slot, and nothing waits for the node any more.
  bool given_up() const { return skipped && state == UpgradeState::failed; }
  bool operator==(const NodeReport&) const = default;
};

/// A node, and the epoch of its assignment.
struct NodeEpoch {
  std::string uid;
  std::uint64_t epoch = 0;
};

/// One driver's queue and slots. Every operation costs at most the logarithm of its nodes.
class Ledger {
 public:
  struct Entry {
    NodeReport report;
    bool granted = false;  // and not yet answered

    bool holds_slot() const { return granted || report.holds_slot; }
    bool uses_slot() const { return holds_slot() && !report.given_up(); }
    bool waits() const { return report.member && report.wants_slot && !holds_slot(); }
    bool unavailable() const { return holds_slot() || report.node->unschedulable || !report.node->ready; }
  };
  using Queue = std::set<std::pair<std::string, std::string>>;  // name and UID

  void set_driver(DriverViewPtr driver) { driver_ = std::move(driver); }
  /// Nothing is granted until this node has reported for, or left at, this epoch.
  void expect(const NodeEpoch& node);
  void record(const NodeReport& report);
  void forget(const NodeEpoch& node);

  /// Counts the node as holding a slot until it answers, or the grant is revoked.
  void grant(const std::string& uid);
  void revoke(const std::string& uid);

  /// Whether the node waits, the count is complete, and both budgets have room for it.
  bool admits(const std::string& uid) const;
  /// The first node in name order that it admits, or null.
  const NodeReport* next() const;
  /// Which budget is full, for people. It holds no count that changes during a rollout.
  std::string shortage() const;

  const DriverViewPtr& driver() const { return driver_; }
  bool complete() const { return driver_ && awaited_.empty(); }
  bool quiet() const { return complete() && exposed_ == 0; }
  const Census& census() const { return census_; }
  const Queue& queue() const { return queue_; }
  const std::unordered_map<std::string, Entry>& entries() const { return entries_; }  // by UID
  std::int64_t unavailable_allowed() const;
  std::int64_t slots_allowed() const;
  std::int64_t slots_free() const;  // for nodes that are in service

 private:
  void count(const Entry& entry, int sign);
  void set_granted(const std::string& uid, bool granted);
  void answered(const std::string& uid, std::uint64_t epoch);
  bool has_slot() const;

  DriverViewPtr driver_;
  std::unordered_map<std::string, Entry> entries_;
  std::unordered_map<std::string, std::uint64_t> awaited_;
  Queue queue_;
  Queue cordoned_queue_;
  Census census_;
  std::int64_t exposed_ = 0;
};

}  // namespace gpufleet::rules
