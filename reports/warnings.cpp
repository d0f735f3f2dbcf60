#include "reports/warnings.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::reports {

using namespace rules;

std::vector<std::string> warnings_of(const ClusterSnapshot& snapshot) {
  std::vector<std::string> warnings;
  for (const ObjectPtr& policy : snapshot.fleet().rollout_policies()) {
    for (const Json& entry : at(policy->body, {"spec", "drivers"})) {
      const std::string name = text_at(entry, {});
      if (name == cluster_policy_driver || snapshot.object(nvidia_drivers, name)) continue;
      warnings.push_back(
          fmt::format("RolloutPolicy {} names the driver {:?}, but there is no such NVIDIADriver", policy->name, name));
    }
  }
  for (const DriverViewPtr& driver : snapshot.fleet().drivers()) {
    if (driver->policy.auto_upgrade && driver->policy.max_unavailable.value == 0)
      warnings.push_back(fmt::format("driver {} has a maxUnavailable of 0, so no upgrade of it starts", driver->id));
  }
  return warnings;
}

}  // namespace gpufleet::reports
