#pragma once

// Which of a driver's specs is proven, whether its present one is on trial, and whether that is rolled back.
// The DaemonSets store the first, and the policies' statuses decide the second, so every leader finds the same.

#include <functional>

#include "rules/pools/driver_daemon_set.hpp"
#include "rules/rollout/verdict.hpp"

namespace gpufleet::rules {

struct RevisionInputs {
  const DriverInForce& driver;
  std::vector<const DriverDaemonSet*> daemon_sets;  // that it took over last, in name order
  const rollout::Verdicts& verdicts;
  bool policy_rolls_back = false;  // the present spec
  bool was_read_again = false;     // the driver, since the last answer
  std::function<bool(const SpecHash&)> all_nodes_run;
};

struct DriverRevisions {
  std::shared_ptr<const SpecRecord> record;  // as it is to be stored; null while no spec could ever be read
  std::shared_ptr<const Driver> proven;      // record->proven, read; null if there is none
  RevisionStatus status;
  bool on_trial = false;
  std::set<std::string> stored_on;  // the DaemonSets that have the record already
  bool operator==(const DriverRevisions&) const = default;
};

/// `before` is the last answer. What it decided when the spec changed stands until a DaemonSet has stored that,
/// or the driver is read again.
DriverRevisions driver_revisions(const RevisionInputs& inputs, const DriverRevisions& before);

/// For a DaemonSet that the driver's spec no longer wants: whether it was last written since the proven spec.
/// It keeps that template, which may have been given up before any node had tried it.
bool was_left_on_trial(const DriverDaemonSet& daemon_set, const DriverRevisions& revisions);

}  // namespace gpufleet::rules
