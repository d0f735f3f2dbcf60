#pragma once

// A function for each state of an upgrade. It returns the next state, or its own to wait there.

#include "rules/upgrade/node_upgrade.hpp"

namespace gpufleet::rules {

/// wait-for-jobs-required, pod-deletion-required and drain-required.
UpgradeState clear_workloads(NodeUpgrade& upgrade, UpgradeState state);
/// pod-restart-required.
UpgradeState restart_driver(NodeUpgrade& upgrade);
/// validation-required.
UpgradeState validate_driver(NodeUpgrade& upgrade);
/// uncordon-required.
UpgradeState return_to_service(NodeUpgrade& upgrade);
/// upgrade-failed.
UpgradeState recover_from_failure(NodeUpgrade& upgrade);

/// How many GPU pods may land on a node after its first evictions before it fails.
inline constexpr int most_late_workloads = 2;
/// The failure for more than that.
UpgradeState fail_for_late_workloads(NodeUpgrade& upgrade, const std::vector<WorkloadPtr>& pods);
/// A driver pod that has restarted more often than this has failed.
inline constexpr int most_restarts = 10;
/// Whether the node is known to be fit for service. It may ask for the node's pods to be read.
bool passes_validation(NodeUpgrade& upgrade);

}  // namespace gpufleet::rules
