#include "rules/admission/policy_state.hpp"

#include "rules/model/counters.hpp"

namespace gpufleet::rules::admission {

void PolicyUsage::count(const rollout::Policy& policy, const UpgradeBudget::Entry& entry, int sign) {
  const Node& node = *entry.report.node;
  if (entry.report.member) nodes += sign;
  if (policy.max_unavailable && entry.unavailable()) add_to_count(unavailable, node.uid, sign);
  if (policy.max_unavailable && entry.uses_slot()) add_to_count(in_flight, node.uid, sign);
  if (policy.topology && entry.uses_slot())
    add_to_count(domains, std::string(node.labels.get(policy.topology->key)), sign);
}

void WindowState::refresh(const rollout::Windows& windows, WallTime now) {
  if (now >= read_at && now < changes.value_or(read_at + std::chrono::hours(24))) return;
  read_at = now;
  open = rollout::is_open(windows, now);
  changes = rollout::next_change(windows, now);
}

}  // namespace gpufleet::rules::admission
