#pragma once

// Which other objects decide whether a pod is evicted. The controller and `gpufleet plan` fetch them in their own ways.

#include <array>
#include <functional>

#include "rules/model/pod.hpp"

namespace gpufleet::rules {

/// The versions in which a cluster may serve ResourceClaims, newest first.
inline constexpr std::array<std::string_view, 3> resource_claim_apis{"resource.k8s.io/v1", "resource.k8s.io/v1beta2",
                                                                     "resource.k8s.io/v1beta1"};

/// Each takes the name of an object in the pod's namespace.
struct WorkloadLookups {
  std::function<bool(const std::string& claim)> claim_holds_gpu;
  std::function<bool(const std::string& daemon_set)> daemon_set_missing;
};

/// The pod with uses_gpu and daemon_set_missing completed; the same pointer if neither changes. It asks only what can
/// affect an eviction. `draining` says that pods without a GPU may be evicted too.
WorkloadPtr with_lookups(const WorkloadPtr& pod, bool draining, const WorkloadLookups& lookups);

}  // namespace gpufleet::rules
