#pragma once

// What decides whether a driver's queued nodes get a slot.

#include <optional>

#include "reports/cluster_snapshot.hpp"
#include "rules/rollout/policy.hpp"
#include "rules/rollout/status.hpp"

namespace gpufleet::reports {

/// A RolloutPolicy that covers a driver.
struct CoveringPolicy {
  rules::rollout::Policy policy;
  rules::rollout::PolicyStatus status;
  /// The driver's entry in the status. Unset if it was written for an earlier spec of the policy or of the driver.
  std::optional<rules::rollout::DriverRolloutStatus> entry;
};

std::vector<CoveringPolicy> policies_over(const ClusterSnapshot& snapshot, const rules::DriverView& driver);

/// One reason why queued nodes do not start.
struct SlotBlock {
  rules::rollout::BlockReason reason = rules::rollout::BlockReason::unknown;
  std::string message;
  std::int64_t nodes = 0;
  std::string policy;  // empty if the driver's own budget is the cause
};

std::vector<SlotBlock> slot_blocks(const ClusterSnapshot& snapshot, const rules::UpgradeBudget& budget);

}  // namespace gpufleet::reports
