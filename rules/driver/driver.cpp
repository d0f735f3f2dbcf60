#include "rules/driver/driver.hpp"

#include <fmt/format.h>

#include "rules/driver/render/fields.hpp"
#include "rules/driver/render/spec.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

EvictionPolicy read_eviction_policy(const Json& section) {
  return {flag_at(section, {"force"}), flag_at(section, {"deleteEmptyDir"}),
          std::chrono::seconds(number_at(section, {"timeoutSeconds"}, 300))};
}

Result<UpgradePolicy> read_upgrade_policy(const Json& section, const std::string& field, bool on_by_default,
                                          Driver& driver) {
  if (const auto checked = rendering::check_fields(section, rendering::upgrade_policy_fields(), field, driver);
      !checked)
    return failure(checked.error());

  UpgradePolicy policy;
  policy.auto_upgrade = flag_at(section, {"autoUpgrade"}, on_by_default);
  policy.max_parallel = number_at(section, {"maxParallelUpgrades"}, 1);
  if (const Json& limit = at(section, {"maxUnavailable"}); !limit.is_null()) {
    const auto share = Share::parse(limit);
    if (!share) return failure_at(field + ".maxUnavailable", share.error().cause);
    policy.max_unavailable = *share;
  }

  const auto jobs = Selector::parse(text_at(section, {"waitForCompletion", "podSelector"}));
  if (!jobs) return failure_at(field + ".waitForCompletion.podSelector", jobs.error().cause);
  if (!jobs->empty()) policy.wait_for = *jobs;
  policy.wait_timeout = std::chrono::seconds(number_at(section, {"waitForCompletion", "timeoutSeconds"}));

  const auto drained = Selector::parse(text_at(section, {"drain", "podSelector"}));
  if (!drained) return failure_at(field + ".drain.podSelector", drained.error().cause);
  policy.drain_selector = *drained;
  policy.drain_enabled = flag_at(section, {"drain", "enable"});
  policy.drain = read_eviction_policy(at(section, {"drain"}));
  policy.pod_deletion = read_eviction_policy(at(section, {"podDeletion"}));
  return policy;
}

std::optional<Error> selector_problem_of(const Object& object) {
  const Json& selector = at(object.body, {"spec", "nodeSelector"});
  const std::string field = "spec.nodeSelector";
  if (const auto checked = rendering::check_labels(selector, field); !checked) return checked.error();
  for (const char* reserved : {label::owner, label::upstream_owner, label::pool}) {
    if (selector.contains(reserved))
      return error_at(field, fmt::format("the label {} is reserved for the controller; remove it", reserved));
  }
  if (flag_at(object.body, {"spec", "default"}) && !selector.empty())
    return error_at(field, "a driver with spec.default serves all remaining nodes and cannot have one");
  if (const auto fits = check_label_value(object.name); !fits)
    return error_at("metadata.name", fmt::format("it must fit the label {}: {}", label::owner, fits.error()));
  return std::nullopt;
}

}  // namespace

bool differs_in_spec(const Object& a, const Object& b) {
  const auto is_default = [](const Object& object) {
    return at(object.body, {"metadata", "labels", label::default_driver});
  };
  return a.uid != b.uid || a.generation != b.generation || a.deleting != b.deleting || is_default(a) != is_default(b) ||
         at(a.body, {"spec"}) != at(b.body, {"spec"});
}

ClusterSettings read_cluster_settings(const Object& cluster_policy) {
  const Json& spec = at(cluster_policy.body, {"spec"});
  ClusterSettings settings;
  if (!flag_at(spec, {"driver", "useNvidiaDriverCRD"})) settings.mode = Mode::cluster_policy;
  if (!flag_at(spec, {"driver", "enabled"}, true)) settings.mode = Mode::disabled;
  settings.host_root = text_at(spec, {"hostPaths", "rootFS"});
  settings.sandbox_workloads = flag_at(spec, {"sandboxWorkloads", "enabled"});
  settings.pod_security = flag_at(spec, {"psa", "enabled"});
  settings.kata = text_at(spec, {"sandboxWorkloads", "mode"}) == "kata";
  const std::string workload = text_at(spec, {"sandboxWorkloads", "defaultWorkload"});
  if (settings.sandbox_workloads && (workload == "vm-passthrough" || workload == "vm-vgpu"))
    settings.default_workload = workload;
  return settings;
}

Driver read_nvidia_driver(const ObjectPtr& object, const ClusterSettings& settings) {
  const Json& spec = at(object->body, {"spec"});
  Driver driver;
  driver.source = object;
  driver.id = object->name;
  driver.is_default =
      flag_at(spec, {"default"}) || text_at(object->body, {"metadata", "labels", label::default_driver}) == "true";
  driver.node_selector = rendering::string_map(at(spec, {"nodeSelector"}));
  driver.has_node_affinity = !at(spec, {"nodeAffinity"}).empty();
  driver.selector_problem = selector_problem_of(*object);
  // Replacing a vGPU manager ends virtual machines, which nobody should get without asking for it.
  const Json& policy = at(spec, {"upgradePolicy"});
  const bool upgrades_by_default = policy.is_object() || text_at(spec, {"driverType"}) != "vgpu-host-manager";
  driver.policy = read_upgrade_policy(policy, "spec.upgradePolicy", upgrades_by_default, driver);
  driver.spec = rendering::read_nvidia_driver_spec(settings, driver);
  return driver;
}

Driver read_cluster_policy_driver(const ObjectPtr& object, const PolicyImages& images) {
  const ClusterSettings settings = read_cluster_settings(*object);
  Driver driver;
  driver.source = object;
  driver.id = cluster_policy_driver;
  driver.policy = read_upgrade_policy(at(object->body, {"spec", "driver", "upgradePolicy"}),
                                      "spec.driver.upgradePolicy", false, driver);
  // Evicting pods does not clear the virtual machines that hold the GPUs.
  if (driver.policy && driver.policy->auto_upgrade && settings.sandbox_workloads) {
    driver.policy->auto_upgrade = false;
    driver.warnings.push_back(
        error_at("spec.driver.upgradePolicy.autoUpgrade", "has no effect with sandboxWorkloads.enabled"));
  }
  driver.spec = rendering::read_policy_driver_spec(settings, images, driver);
  driver.vgpu_manager = rendering::read_vgpu_manager_spec(settings, images, driver);
  return driver;
}

}  // namespace gpufleet::rules
