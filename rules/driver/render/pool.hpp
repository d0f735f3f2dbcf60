#pragma once

// What the parts of the renderer share.

#include "rules/driver/render/render.hpp"
#include "rules/driver/render/spec.hpp"

namespace gpufleet::rules::rendering {

inline constexpr const char* probe_config_map = "nvidia-driver-startup-probe";
inline constexpr const char* probe_script_key = "startup-probe.sh";
inline constexpr const char* trusted_ca_config_map = "gpu-operator-trusted-ca";
inline constexpr const char* dtk_volume = "shared-nvidia-driver-toolkit";
inline constexpr const char* dtk_folder = "/mnt/shared-nvidia-driver-toolkit";

struct Images {
  std::string driver;
  std::string manager;
  std::string gds;
  std::string gdrcopy;
};

/// What the pods take from an OpenShift cluster. On any other, all of it is empty.
struct OpenShift {
  std::string version;    // "4.18"
  bool dtk = false;       // the pods build their modules in a Driver Toolkit container
  std::string dtk_image;  // empty if the image stream has none for this RHCOS version
  std::string http_proxy;
  std::string https_proxy;
  std::string no_proxy;
  std::string trusted_ca;
  bool proxy_in_pod = false;

  bool dtk_image_missing() const { return dtk && dtk_image.empty(); }
  bool mounts_trusted_ca() const { return proxy_in_pod && !trusted_ca.empty(); }
};

/// A volume that only some specs or systems have, and its mounts.
struct Extra {
  enum class Purpose { repositories, certificates, subscription, module_options, licensing, topology, host_modules };
  Purpose purpose = Purpose::repositories;
  Json volume;
  Json mounts;
};

/// A spec, resolved for one platform in one cluster.
struct Pool {
  const DriverSpec* spec = nullptr;
  Platform key;
  std::string namespace_name;
  std::string account;
  OpenShift openshift;
  Images images;
  std::vector<Extra> extras;
};

struct Containers {
  Json manager;
  Json main;     // the driver or vGPU manager
  Json peermem;  // this and the rest are null if unused
  Json gds;
  Json gdrcopy;
  Json dtk;
};

// images.cpp
Result<Images> resolve_images(const DriverSpec& spec, const Platform& key, const RenderContext& context);

// openshift.cpp
const Json& find_object(const RenderContext& context, const kube::Resource& kind,
                        const std::string& name);  // its body, or null
bool pools_by_rhcos(const DriverSpec& spec, const RenderContext& context);
/// The minor versions of OpenShift that the cluster may have had before its present one.
std::set<std::string> earlier_openshift_versions(const RenderContext& context);
Result<OpenShift> resolve_openshift(const DriverSpec& spec, const Platform& key, const RenderContext& context);

// extras.cpp. It fails if a ConfigMap or Secret that the pods would mount or read is missing.
Result<std::vector<Extra>> resolve_extras(const Pool& pool, const RenderContext& context);

// volumes.cpp
Json host_volume(std::string_view name, std::string_view path, std::string_view type = "");
Json pod_volumes(const Pool& pool);
Json manager_mounts(const Pool& pool);
Json main_mounts(const Pool& pool);
Json peermem_mounts(const Pool& pool);
Json module_sidecar_mounts(const Pool& pool);
Json dtk_mounts(const Pool& pool);

// containers.cpp
Containers make_containers(const Pool& pool, const Json& volumes);

// digest.cpp
std::uint32_t fnv32(std::string_view text);
std::string nvidia_driver_digest(const Pool& pool);
std::string cluster_policy_digest(const Containers& containers, const Json& volumes);

// fingerprints.cpp
std::string inputs_fingerprint(const Pool& pool, const std::string& openshift_version);

// pools.cpp
std::string account_name(const DriverSpec& spec, const Platform& key);
std::string kernel_in_name(std::string kernel);
/// Without what the ends of a label's value may not have.
std::string valid_label_value(std::string value);

// managed_objects.cpp
Json owner_references(const DriverSpec& spec);
Manifests managed_objects(const Pool& pool);

}  // namespace gpufleet::rules::rendering
