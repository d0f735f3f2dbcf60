#include "cli/common/actions.hpp"

#include <fmt/format.h>

#include <iostream>

#include "cli/common/serialise.hpp"
#include "rules/model/resources.hpp"

namespace gpufleet::cli {

Result<Json> find_policies(Cluster& cluster, const std::vector<std::string>& names) {
  auto all = cluster.list(rules::rollout_policies);
  if (all && all->is_null()) {
    return failure(
        "the cluster has no RolloutPolicy CRD; install it from the chart's crds folder, or stop a driver's upgrades "
        "with its upgradePolicy.autoUpgrade: false");
  }
  if (!all || names.empty()) return all;
  Json named = Json::array();
  for (const std::string& name : names) {
    const auto found = std::find_if(all->begin(), all->end(), [&](const Json& policy) {
      return text_at(policy, {"metadata", "name"}) == bare_name(name);
    });
    if (found == all->end())
      return failure(fmt::format("there is no RolloutPolicy {:?}; name a policy and not a driver, or none for all",
                                 bare_name(name)));
    named.push_back(*found);
  }
  return named;
}

void Outcomes::add(const kube::Resource& resource, const std::string& name, const std::string& result,
                   const Result<void>& outcome) {
  if (!outcome) {
    failed_ = true;
    std::cerr << "gpufleet: " << outcome.error().message() << '\n';
    return;
  }
  results_.push_back({{"kind", resource.kind}, {"name", name}, {"result", result}});
  if (format_.empty()) std::cout << resource.kind << '/' << name << ' ' << result << '\n';
}

int Outcomes::finish() const {
  if (!format_.empty()) std::cout << serialise({{"results", results_}}, format_);
  return failed_ ? exit_failed : 0;
}

void set_paused(Cluster& cluster, const Json& policy, bool paused, Outcomes& outcomes) {
  const kube::Resource resource = rules::rollout_policies;
  const std::string name = text_at(policy, {"metadata", "name"});
  if (flag_at(policy, {"spec", "paused"}) == paused) return outcomes.add(resource, name, "unchanged");
  outcomes.add(resource, name, paused ? "paused" : "resumed",
               cluster.merge_patch(resource, name, {{"spec", {{"paused", paused}}}}));
}

}  // namespace gpufleet::cli
