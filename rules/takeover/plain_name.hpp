#pragma once

// Upstream gives the ClusterPolicy one DaemonSet, nvidia-driver-daemonset, for nodes of any system. gpufleet has one
// for each system, and that plain name stays with the system that it already serves, so that no driver restarts.

#include <optional>

#include "rules/model/platform.hpp"
#include "rules/model/pod.hpp"

namespace gpufleet::rules::takeover {

/// A system as the tag of a driver image ends: "ubuntu22.04" or, with its kernel, "5.15.0-1-ubuntu22.04".
std::string system_name(const Platform& platform, bool with_kernel);

/// The node's driver pod, if it is of this DaemonSet or an orphan that this DaemonSet left. Otherwise null.
PodPtr pod_under_name(const std::vector<PodPtr>& pods, const std::string& daemon_set);

/// Such a pod, and what its node runs.
struct PodUnderName {
  PodPtr pod;
  const Platform* platform = nullptr;
};

/// The system that the image was built for or, if no pod runs on that, the first pod's. Empty if there is no pod.
/// Where the DaemonSet is gone, each pod's own image counts.
std::string system_served(const std::vector<PodUnderName>& pods, const std::optional<std::string>& daemon_set_image,
                          bool with_kernel);

}  // namespace gpufleet::rules::takeover
