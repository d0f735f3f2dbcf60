#pragma once

// Where Kubernetes lets a pod run, for the lab's and the simulation's stand-ins. The controller shares none of this.
// Each `pod` is a pod's spec.

#include "base/json.hpp"

namespace gpufleet::placement {

bool is_gated(const Json& pod);
/// By its node selector and its required node affinity.
bool selects(const Json& pod, std::string_view node_name, const Json& node_labels);
/// Whether the taints let it be placed on the node: it tolerates each NoSchedule and NoExecute one.
bool may_enter(const Json& pod, const Json& taints);
/// Whether the taints let it stay there: it tolerates each NoExecute one.
bool may_stay(const Json& pod, const Json& taints);
bool tolerates_cordon(const Json& pod);
/// Whether its required anti-affinity keeps it apart from a pod of the same node and namespace with these labels.
bool repels(const Json& pod, const Json& other_labels);

/// The template's tolerations, and those that the DaemonSet controller adds to each of its pods.
Json daemon_tolerations(const Json& pod);

}  // namespace gpufleet::placement
