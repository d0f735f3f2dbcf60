#include "reports/slots.hpp"

#include "rules/admission/forecast.hpp"

namespace gpufleet::reports {

using namespace rules;

std::vector<CoveringPolicy> policies_over(const ClusterSnapshot& snapshot, const DriverView& driver) {
  std::vector<CoveringPolicy> found;
  for (const ObjectPtr& object : snapshot.fleet().rollout_policies()) {
    CoveringPolicy each{rollout::read_policy(object), rollout::read_policy_status(at(object->body, {"status"})), {}};
    if (!each.policy.covers(driver.id)) continue;
    const rollout::DriverRolloutStatus* entry = each.status.driver(driver.id);
    if (entry != nullptr && entry->progress.spec_hash == driver.spec_hash && entry->progress.driver_uid == driver.uid &&
        each.status.observed_generation >= object->generation) {
      each.entry = *entry;
    }
    found.push_back(std::move(each));
  }
  return found;
}

std::vector<SlotBlock> slot_blocks(const ClusterSnapshot& snapshot, const UpgradeBudget& budget) {
  std::vector<SlotBlock> blocks;
  for (const CoveringPolicy& each : policies_over(snapshot, *budget.driver())) {
    if (!each.entry) continue;
    for (const rollout::Block& block : each.status.blocked_by) {
      if (block.driver == budget.driver()->id)
        blocks.push_back({block.reason, block.message, block.nodes, each.policy.name()});
    }
  }
  const std::int64_t waiting = budget.counts().waiting;
  if (!blocks.empty() || waiting == 0) return blocks;
  if (const auto why = admission::why_no_slot(budget)) {
    blocks.push_back({rollout::BlockReason::budget, *why, waiting, ""});
  }
  return blocks;
}

}  // namespace gpufleet::reports
