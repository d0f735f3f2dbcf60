#pragma once

#include "rules/plan/survey.hpp"

namespace gpufleet::rules::plan {

/// Does in memory all that the controller and Kubernetes would do without an upgrade slot: it labels nodes, writes
/// DaemonSets and makes their revisions. It starts and ends no pod. Afterwards each node's facts tell what it needs.
Result<void> rehearse(Survey& survey, WallTime now);

}  // namespace gpufleet::rules::plan
