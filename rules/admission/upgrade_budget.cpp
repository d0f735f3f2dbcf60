#include "rules/admission/upgrade_budget.hpp"

#include <fmt/format.h>

namespace gpufleet::rules {

void UpgradeBudget::count(const Entry& entry, int sign) {
  const NodeReport& report = entry.report;
  const auto add = [sign](std::int64_t& counter, bool counts) { counter += counts ? sign : 0; };
  add(counts_.total, report.member);
  add(counts_.by_state[static_cast<std::size_t>(report.state)], report.member);
  add(counts_.expected, report.member && report.expected);
  add(counts_.settled, report.member && report.expected && report.settled);
  add(counts_.waiting, entry.waits());
  add(counts_.slots_used, entry.uses_slot());
  add(counts_.unavailable, entry.unavailable());
  add(exposed_, report.exposed || (entry.granted && report.in_place));
  if (!entry.waits()) return;
  const Queue::value_type key{report.node->name, report.node->uid};
  if (sign < 0) {
    queue_.erase(key);
    cordoned_queue_.erase(key);
    return;
  }
  queue_.insert(key);
  if (report.node->unschedulable) cordoned_queue_.insert(key);
}

void UpgradeBudget::expect(const NodeEpoch& node) {
  auto& epoch = awaited_[node.uid];
  epoch = std::max(epoch, node.epoch);
}

void UpgradeBudget::answered(const std::string& uid, std::uint64_t epoch) {
  const auto awaited = awaited_.find(uid);
  if (awaited != awaited_.end() && awaited->second <= epoch) awaited_.erase(awaited);
}

void UpgradeBudget::record(const NodeReport& report) {
  const auto [place, added] = entries_.try_emplace(report.node->uid);
  Entry& entry = place->second;
  if (!added) count(entry, -1);
  entry.report = report;
  entry.granted = entry.granted && !report.answers_grant;
  count(entry, +1);
  answered(report.node->uid, report.epoch);
}

void UpgradeBudget::forget(const NodeEpoch& node) {
  if (const auto found = entries_.find(node.uid); found != entries_.end()) {
    count(found->second, -1);
    entries_.erase(found);
  }
  answered(node.uid, node.epoch);
}

void UpgradeBudget::set_granted(const std::string& uid, bool granted) {
  const auto found = entries_.find(uid);
  if (found == entries_.end()) return;
  count(found->second, -1);
  found->second.granted = granted;
  count(found->second, +1);
}

void UpgradeBudget::grant(const std::string& uid) {
  set_granted(uid, true);
}

void UpgradeBudget::revoke(const std::string& uid) {
  set_granted(uid, false);
}

std::int64_t UpgradeBudget::unavailable_allowed() const {
  return driver_ ? driver_->policy.max_unavailable.of(counts_.total) : 0;
}

std::int64_t UpgradeBudget::slots_allowed() const {
  const std::int64_t parallel = driver_ ? driver_->policy.max_parallel : 0;
  return parallel == 0 ? unavailable_allowed() : std::min(parallel, unavailable_allowed());
}

std::int64_t UpgradeBudget::slots_free() const {
  return std::max<std::int64_t>(
      0, std::min(slots_allowed() - counts_.slots_used, unavailable_allowed() - counts_.unavailable));
}

bool UpgradeBudget::has_slot() const {
  return complete() && driver_->hold.empty() && driver_->policy.auto_upgrade && counts_.slots_used < slots_allowed();
}

bool UpgradeBudget::admits(const std::string& uid) const {
  const auto found = entries_.find(uid);
  if (found == entries_.end() || !has_slot()) return false;
  const Node& node = *found->second.report.node;
  return queue_.contains({node.name, uid}) && (node.unschedulable || slots_free() > 0);
}

const NodeReport* UpgradeBudget::next() const {
  if (!has_slot()) return nullptr;
  // A node that is cordoned already makes no more nodes unavailable.
  const Queue& eligible = slots_free() > 0 ? queue_ : cordoned_queue_;
  return eligible.empty() ? nullptr : &entries_.at(eligible.begin()->second).report;
}

std::string UpgradeBudget::shortage() const {
  const UpgradePolicy& policy = driver_->policy;
  if (policy.max_parallel > 0 && counts_.slots_used >= policy.max_parallel) {
    return fmt::format("waiting for a slot: driver {} is at its maxParallelUpgrades of {}", driver_->id,
                       policy.max_parallel);
  }
  return fmt::format(
      "waiting for a slot: driver {} is at its maxUnavailable of {}, counting cordoned, NotReady and upgrading nodes",
      driver_->id, policy.max_unavailable.text());
}

}  // namespace gpufleet::rules
