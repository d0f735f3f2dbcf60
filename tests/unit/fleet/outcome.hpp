#pragma once

#include <functional>

#include "rules/fleet/fleet.hpp"

namespace gpufleet::rules::histories {

/// All that a Fleet has said so far, as a caller that keeps up with its changes knows it.
struct Outcome {
  std::map<std::string, NodeFacts> nodes;
  std::map<std::string, DriverFindings> findings;  // by UID
  std::map<std::string, DaemonSetChange> pools;
  std::vector<DriverViewPtr> drivers;
  std::map<std::string, std::vector<std::string>> claimants;  // of the nodes that have any
  std::vector<ObjectPtr> rollout_policies;
  FleetSummary summary;
  DriverToolkitFacts dtk;

  /// Resolves, and adds the changes.
  FleetChanges resolve(Fleet& fleet);
  /// Puts another view in the place of each driver's.
  void replace_driver_views(const std::function<DriverViewPtr(const DriverViewPtr&)>& replacement);
};

/// Names the first thing in which the two differ by value. Empty if there is none.
std::string first_difference(Outcome a, Outcome b);

}  // namespace gpufleet::rules::histories
