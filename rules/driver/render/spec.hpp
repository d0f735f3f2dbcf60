#pragma once

#include "rules/driver/driver.hpp"

namespace gpufleet::rules {
namespace rendering {

/// The section that a spec came from. Upstream's pods differ a little between them, and so do ours.
enum class Origin { nvidia_driver, policy_driver, policy_vgpu_manager };

/// What the user configures of one container.
struct Program {
  std::string field;  // where it is configured, for messages
  std::string repository;
  std::string image;
  std::string version;
  std::string pull_policy;
  std::vector<std::string> pull_secrets;
  std::vector<std::string> args;
  Json env = Json::array();
  std::string variable;  // set if the section names no image: the controller's variable that stands in
};

/// A ConfigMap or Secret in the operator's namespace. The name is empty if none is used.
struct Reference {
  std::string field;
  std::string name;
};

}  // namespace rendering

/// All that decides a driver's pods, with defaults filled in. Fields that affect neither the pods nor their digest
/// are left out.
struct DriverSpec {
  rendering::Origin origin = rendering::Origin::nvidia_driver;
  std::string owner_name;
  std::string owner_uid;

  std::string type;  // driverType; empty for the ClusterPolicy
  bool precompiled = false;
  bool wants_dtk = false;  // build with the Driver Toolkit, if the cluster is OpenShift
  std::string kernel_module_type;
  rendering::Program driver;
  rendering::Program manager;
  std::optional<rendering::Program> gds;
  std::optional<rendering::Program> gdrcopy;
  bool rdma = false;
  bool host_mofed = false;

  rendering::Reference repo_config;
  rendering::Reference cert_config;
  rendering::Reference module_config;
  rendering::Reference topology_config;
  rendering::Reference licensing_config;
  rendering::Reference licensing_secret;
  rendering::Reference secret_env;
  bool licensing_token = false;  // nlsEnabled
  /// Whether one of the above has this name. No other ConfigMap or Secret makes a pool render again.
  bool refers_to(std::string_view name) const {
    return repo_config.name == name || cert_config.name == name || module_config.name == name ||
           topology_config.name == name || licensing_config.name == name || licensing_secret.name == name ||
           secret_env.name == name;
  }

  Json startup_probe;  // timings; null for no probe
  Json liveness_probe;
  Json readiness_probe;
  Json resources;
  StringMap labels;
  StringMap annotations;
  Json tolerations;
  std::string priority_class;
  Json security_context;
  bool host_network = false;
  std::string host_root;
  PolicyImages images_from_environment;  // those that it uses

  // For the Driver Toolkit's container. They come from the driver's section, even in a ClusterPolicy's vGPU manager
  // pod.
  Json dtk_resources;
  bool dtk_gds = false;
  bool dtk_gdrcopy = false;

  bool from_policy() const { return origin != rendering::Origin::nvidia_driver; }
  bool policy_vgpu_manager() const { return origin == rendering::Origin::policy_vgpu_manager; }
  bool vgpu_host_manager() const { return type == "vgpu-host-manager"; }
};

namespace rendering {

using SpecResult = Result<std::shared_ptr<const DriverSpec>>;

// Each reads driver.source, and adds to the driver's warnings and unknown fields.
SpecResult read_nvidia_driver_spec(const ClusterSettings& settings, Driver& driver);
SpecResult read_policy_driver_spec(const ClusterSettings& settings, const PolicyImages& images, Driver& driver);
SpecResult read_vgpu_manager_spec(const ClusterSettings& settings, const PolicyImages& images, Driver& driver);

}  // namespace rendering
}  // namespace gpufleet::rules
