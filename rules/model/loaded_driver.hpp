#pragma once

#include "rules/model/node.hpp"
#include "rules/model/pod.hpp"

namespace gpufleet::rules {

/// A node's last ready driver pod. Its kernel modules stay loaded when the pod goes, for as long as workloads use them.
/// It is stored in annotation::loaded as "REVISION@DIGEST". Both are empty if it is not known which pod that was.
struct LoadedDriver {
  RevisionHash revision;
  Digest digest;

  static std::optional<LoadedDriver> parse(std::string_view stored);
  std::string text() const { return revision.text() + "@" + digest.text(); }
  bool operator==(const LoadedDriver&) const = default;
};

/// Its init containers have restarted, and not yet passed.
inline bool driver_manager_fails(const Pod& pod) {
  return pod.phase == Phase::pending && pod.restarts > 0;
}

/// Unset if the node has never had a working driver. The pods of the DaemonSet `left` do not count.
std::optional<LoadedDriver> loaded_driver(const Node& node, const std::vector<PodPtr>& pods,
                                          std::string_view left = {});

}  // namespace gpufleet::rules
