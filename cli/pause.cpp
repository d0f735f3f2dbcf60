#include "cli/common/actions.hpp"
#include "rules/model/resources.hpp"

namespace gpufleet::cli {
namespace {

struct PauseOptions : ClusterOptions {
  std::vector<std::string> policies;
};

Result<void> create_pause_policy(Cluster& cluster, const kube::Resource& resource) {
  const Json policy{{"apiVersion", resource.api_version},
                    {"kind", resource.kind},
                    {"metadata", {{"name", pause_policy_name}}},
                    {"spec", {{"paused", true}}}};
  const kube::Response response = cluster.send({.method = "POST", .path = resource.path(), .body = to_text(policy)});
  if (response.ok()) return {};
  return failure("cannot create a RolloutPolicy that pauses every driver: " + kube::describe(response));
}

Result<int> pause_rollouts(Cluster& cluster, const PauseOptions& options) {
  const auto policies = find_policies(cluster, options.policies);
  if (!policies) return failure(policies.error());
  Outcomes outcomes(options.output);
  for (const Json& policy : *policies) set_paused(cluster, policy, true, outcomes);
  const auto covers_all = [](const Json& policy) { return at(policy, {"spec", "drivers"}).empty(); };
  if (options.policies.empty() && std::none_of(policies->begin(), policies->end(), covers_all)) {
    const kube::Resource resource = rules::rollout_policies;
    outcomes.add(resource, pause_policy_name, "created", create_pause_policy(cluster, resource));
  }
  return outcomes.finish();
}

Command pause_command() {
  const auto options = std::make_shared<PauseOptions>();
  return {"pause", "Start no more node upgrades; those in flight finish",
          "gpufleet pause          # every driver, whether or not it has a RolloutPolicy\n"
          "gpufleet pause canary   # only the drivers of this RolloutPolicy",
          options->after(
              {{"policy", "The RolloutPolicies to pause; by default every driver is paused", &options->policies}}),
          [options] {
            return with_cluster(*options, [&](Cluster& cluster) { return pause_rollouts(cluster, *options); });
          }};
}

const Registration pause_registration(pause_command);

}  // namespace
}  // namespace gpufleet::cli
