#include "rules/ownership/node_traits.hpp"

#include <algorithm>

#include "rules/model/gpu_node.hpp"
#include "rules/model/names.hpp"
#include "rules/operands/deploy_labels.hpp"

namespace gpufleet::rules {
namespace {

/// Feature labels vanish for a while when Node Feature Discovery restarts. That must not take a driver away.
bool features_are_missing(const NodeTraits& traits, const std::vector<PodPtr>& pods) {
  if (traits.has_gpu_feature && traits.has_system_labels) return false;
  const bool upgrading = in_flight(traits.state) && traits.state != UpgradeState::failed;
  if (upgrading && traits.was_gpu) return true;
  if (!traits.has_system_labels) return has_driver_pod(pods) || !traits.pool_label.empty();
  // Only the GPU's label is gone. That is believed unless the driver works.
  return std::any_of(pods.begin(), pods.end(),
                     [](const PodPtr& pod) { return pod->role == Pod::Role::driver && pod->ready; });
}

}  // namespace

NodeTraits read_traits(const Node& node, std::set<Platform>& platforms) {
  Platform platform = Platform::of_node(node.labels);
  const bool has_system_labels = platform.known();
  if (node.annotations.has(annotation::platform)) {
    // What its pool serves stands in for labels that have gone.
    Platform served = Platform::from_text(node.annotations.get(annotation::platform));
    if (!has_system_labels) {
      platform = std::move(served);
    } else if (!served.excludes(platform)) {
      if (platform.kernel.empty()) platform.kernel = served.kernel;
      if (platform.rhcos.empty()) platform.rhcos = served.rhcos;
    }
  }
  const UpgradeState state = node.upgrade_state();
  const bool was_gpu = node.labels.is_true(label::gpu_present);
  return {
      .owner_label = std::string(labelled_owner(node.labels)),
      .pool_label = std::string(node.labels.get(label::pool)),
      .platform = &*platforms.insert(std::move(platform)).first,
      .record = in_flight(state) ? node.annotations.upgrade_record() : nullptr,
      .state = state,
      .owner_labels_agree = node.labels.get(label::owner) == node.labels.get(label::upstream_owner),
      .has_gpu_feature = has_gpu_feature(node.labels),
      .has_system_labels = has_system_labels,
      .was_gpu = was_gpu,
      .driver_turned_on = node.labels.is_true(label::deploy_driver) || node.labels.is_true(label::deploy_vgpu_manager),
      .needs_slot = node.annotations.is_true(annotation::needs_slot),
      .awaits_runtime_label = was_gpu && node.labels.is_true(deploy_toolkit) && !node.labels.has(label::runtime)};
}

Classification classify(const NodeFacts& node, const NodeTraits& traits, const ClusterSettings& settings,
                        const Claims& claims) {
  const bool features_missing = features_are_missing(traits, node.pods);
  if (!traits.has_gpu_feature && !features_missing) return {};
  const Labels& labels = node.node->labels;
  return {claims.claim(labels), operands_of(labels, settings), features_missing};
}

}  // namespace gpufleet::rules
