#pragma once

#include <unordered_map>

#include "rules/model/views.hpp"
#include "rules/upgrade/node_report.hpp"

namespace gpufleet::rules {

/// One driver's queue and slots. Every operation costs at most the logarithm of its nodes.
class UpgradeBudget {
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
  const NodeCounts& counts() const { return counts_; }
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
  NodeCounts counts_;
  std::int64_t exposed_ = 0;
};

}  // namespace gpufleet::rules
