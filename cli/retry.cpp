#include <fmt/format.h>

#include "cli/common/actions.hpp"
#include "rules/model/names.hpp"
#include "rules/model/upgrade_state.hpp"

namespace gpufleet::cli {
namespace {

struct RetryOptions : ClusterOptions {
  std::vector<std::string> nodes;
};

Result<void> retry_node(Cluster& cluster, const std::string& name) {
  const auto node = cluster.get(kube::nodes, name);
  if (!node) return failure(node.error());
  if (node->is_null()) return failure(fmt::format("there is no node {:?}", name));
  const Json& labels = at(*node, {"metadata", "labels"});
  const std::string state = text_at(labels, {rules::label::upgrade_state});
  if (rules::upgrade_state_from(state) != rules::UpgradeState::failed) {
    return failure(fmt::format("node {} has not failed: its state is {}", name, state.empty() ? "not set" : state));
  }
  if (text_at(labels, {rules::label::upgrade_skip}) == "true") {
    return failure(fmt::format("node {} is skipped; remove its label {} first", name, rules::label::upgrade_skip));
  }
  return cluster.merge_patch(kube::nodes, name,
                             {{"metadata", {{"annotations", {{rules::annotation::retry, "true"}}}}}});
}

Result<int> retry_nodes(Cluster& cluster, const RetryOptions& options) {
  Outcomes outcomes(options.output);
  for (const std::string& argument : options.nodes) {
    const std::string name = bare_name(argument);
    outcomes.add(kube::nodes, name, "retrying", retry_node(cluster, name));
  }
  return outcomes.finish();
}

Command retry_command() {
  const auto options = std::make_shared<RetryOptions>();
  return {"retry", "Make nodes in upgrade-failed try again",
          "gpufleet retry gpu-node-17\n"
          "gpufleet retry $(kubectl get nodes -o name -l nvidia.com/gpu-driver-upgrade-state=upgrade-failed)",
          options->after({{"node", "The failed nodes", &options->nodes, true}}), [options] {
            return with_cluster(*options, [&](Cluster& cluster) { return retry_nodes(cluster, *options); });
          }};
}

const Registration retry_registration(retry_command);

}  // namespace
}  // namespace gpufleet::cli
