#pragma once

#include "reports/cluster_snapshot.hpp"

namespace gpufleet::reports {

/// The fields in which an object of the survey differs from `before`, as an array of {path, from, to, effect}.
/// The effect is found by rendering each pool with that one field put back: "digest" if the field changes
/// DRIVER_CONFIG_DIGEST, "template" if it changes only the rest of the pod, and otherwise "other".
Json changed_fields(const ClusterSnapshot& snapshot, const Object& before, const ObjectPtr& after);

}  // namespace gpufleet::reports
