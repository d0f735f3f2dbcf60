#include "rules/model/gpu_node.hpp"

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

/// Lower comes first; negative does not count.
int precedence(const Pod& pod, const std::string& wanted_daemon_set) {
  if (pod.role != Pod::Role::driver) return -1;
  const bool wanted = !pod.daemon_set.empty() && pod.daemon_set == wanted_daemon_set;
  if (!pod.scheduled) return wanted && !pod.deleting ? 8 : -1;
  return (pod.phase == Phase::finished ? 4 : 0) + (wanted ? 2 : 0) + (pod.deleting ? 1 : 0);
}

}  // namespace

bool has_gpu_feature(const Labels& labels) {
  return labels.is_true("feature.node.kubernetes.io/pci-10de.present") ||
         labels.is_true("feature.node.kubernetes.io/pci-0302_10de.present") ||
         labels.is_true("feature.node.kubernetes.io/pci-0300_10de.present");
}

std::string_view labelled_owner(const Labels& labels) {
  const auto owner = labels.get(label::owner);
  return owner.empty() ? labels.get(label::upstream_owner) : owner;
}

bool has_driver_pod(const std::vector<PodPtr>& pods) {
  return std::any_of(pods.begin(), pods.end(),
                     [](const PodPtr& pod) { return pod->role == Pod::Role::driver && pod->scheduled; });
}

PodPtr driver_pod(const std::vector<PodPtr>& pods, const std::string& wanted_daemon_set) {
  PodPtr chosen;
  for (const auto& pod : pods) {
    const int rank = precedence(*pod, wanted_daemon_set);
    if (rank >= 0 && (!chosen || rank < precedence(*chosen, wanted_daemon_set))) chosen = pod;
  }
  return chosen;
}

}  // namespace gpufleet::rules
