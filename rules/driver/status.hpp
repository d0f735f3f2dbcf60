#pragma once

#include "rules/model/upgrade_state.hpp"
#include "rules/model/views.hpp"

namespace gpufleet::rules {

/// What the fleet-wide rules know of one NVIDIADriver or ClusterPolicy.
struct DriverFindings {
  ObjectPtr source;
  DriverViewPtr view;  // null if it serves no nodes
  /// Set if the state does not depend on its nodes: ignored, disabled, an error, or a ClusterPolicy with no driver.
  std::string state;
  std::string reason;
  std::string message;
  std::string waiting;                // a DaemonSet that is not yet as wanted
  bool undecided = false;             // other drivers have yet to report
  std::vector<std::string> warnings;  // fields that have no effect
  bool operator==(const DriverFindings&) const = default;
};

/// What a driver's ledger knows, once it is complete.
struct Progress {
  DriverViewPtr view;
  NodeCounts counts;
  std::string blocked;  // why its queued nodes wait
  bool operator==(const Progress&) const = default;
};

struct DriverStatus {
  std::string state;
  std::string reason;
  std::string message;
  bool error = false;  // a person must mend it
  std::optional<NodeCounts> counts;
  bool operator==(const DriverStatus&) const = default;
};

/// Unset while too little is known.
std::optional<DriverStatus> driver_status(const DriverFindings& plan, const Progress& progress);

/// The status to store. A condition that has not changed keeps its time from `before`.
Json status_json(const DriverStatus& driver, const Object& source, const Json& before,
                 const std::string& namespace_name, WallTime now);

/// Whether `live` says the same. Fields that upstream's CRDs drop count only if `live` has them.
bool status_agrees(const Json& wanted, const Json& live);

}  // namespace gpufleet::rules
