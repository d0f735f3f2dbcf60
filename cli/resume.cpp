#include <iostream>

#include "cli/common/actions.hpp"
#include "rules/model/resources.hpp"
#include "rules/rollout/status.hpp"

namespace gpufleet::cli {
namespace {

struct ResumeOptions : ClusterOptions {
  std::vector<std::string> policies;
};

/// Someone may have added to it since, and that must not be lost.
bool is_only_a_pause(const Json& policy) {
  return text_at(policy, {"metadata", "name"}) == pause_policy_name && at(policy, {"spec"}) == Json{{"paused", true}};
}

Result<void> delete_pause_policy(Cluster& cluster, const kube::Resource& resource) {
  const kube::Response response = cluster.send({.method = "DELETE", .path = resource.path({}, pause_policy_name)});
  if (response.ok() || kube::failed_with(response, kube::ApiError::Kind::not_found)) return {};
  return failure(std::string("cannot delete RolloutPolicy ") + pause_policy_name + ": " + kube::describe(response));
}

Result<int> resume_rollouts(Cluster& cluster, const ResumeOptions& options) {
  const auto policies = find_policies(cluster, options.policies);
  if (!policies) return failure(policies.error());
  if (policies->empty()) std::cerr << "There is no RolloutPolicy, so nothing is paused.\n";
  const kube::Resource resource = rules::rollout_policies;
  Outcomes outcomes(options.output);
  for (const Json& policy : *policies) {
    if (is_only_a_pause(policy)) {
      outcomes.add(resource, pause_policy_name, "deleted", delete_pause_policy(cluster, resource));
    } else {
      set_paused(cluster, policy, false, outcomes);
    }
    if (rules::rollout::read_policy_status(at(policy, {"status"})).phase == rules::rollout::RolloutPhase::halted) {
      std::cerr << "RolloutPolicy " << text_at(policy, {"metadata", "name"})
                << " stays halted until the driver's spec changes or you raise failure.maxFailedNodes.\n";
    }
  }
  return outcomes.finish();
}

Command resume_command() {
  const auto options = std::make_shared<ResumeOptions>();
  return {"resume", "Let paused rollouts go on",
          "gpufleet resume          # every RolloutPolicy\n"
          "gpufleet resume canary   # only this one",
          options->after({{"policy", "The RolloutPolicies to resume; by default all", &options->policies}}), [options] {
            return with_cluster(*options, [&](Cluster& cluster) { return resume_rollouts(cluster, *options); });
          }};
}

const Registration resume_registration(resume_command);

}  // namespace
}  // namespace gpufleet::cli
