// The host paths that NVIDIA's images expect, and which container mounts which.

#include <array>

#include "rules/driver/render/pool.hpp"

namespace gpufleet::rules::rendering {
namespace {

struct HostPath {
  std::string_view name;
  std::string_view host;
  std::string_view type;
  std::string_view mounted_at;  // empty: where it is on the host
  std::string_view propagation;
};

constexpr std::array<HostPath, 16> host_paths{{
    {"run-nvidia", "/run/nvidia", "DirectoryOrCreate", "", "Bidirectional"},
    {"var-log", "/var/log"},
    {"dev-log", "/dev/log"},
    {"host-os-release", "/etc/os-release", "", "/host-etc/os-release"},
    {"cgroup", "/sys/fs/cgroup"},
    {"vfio", "/dev/vfio"},
    {"run-nvidia-fabricmanager", "/run/nvidia-fabricmanager", "DirectoryOrCreate"},
    {"run-nvidia-topologyd", "/run/nvidia-topologyd", "DirectoryOrCreate"},
    {"mlnx-ofed-usr-src", "/run/mellanox/drivers/usr/src", "DirectoryOrCreate", "", "HostToContainer"},
    {"run-mellanox-drivers", "/run/mellanox/drivers", "DirectoryOrCreate", "", "HostToContainer"},
    {"run-nvidia-validations", "/run/nvidia/validations", "DirectoryOrCreate"},
    {"host-root", "/", "", "/host", "HostToContainer"},
    {"host-sys", "/sys", "Directory"},
    {"firmware-search-path", "/sys/module/firmware_class/parameters/path"},
    {"host-sys-devices-system", "/sys/devices/system", "Directory"},
    {"nv-firmware", "/run/nvidia/driver/lib/firmware", "DirectoryOrCreate", "/lib/firmware"},
}};

constexpr const char* probe_volume = "driver-startup-probe-script";

const HostPath& host_path(std::string_view name) {
  return *std::find_if(host_paths.begin(), host_paths.end(), [&](const HostPath& path) { return path.name == name; });
}

Json volume_for(const HostPath& path, const DriverSpec& spec) {
  if (path.name == "host-root" && !spec.host_root.empty()) return host_volume(path.name, spec.host_root);
  if (path.name == "mlnx-ofed-usr-src" && spec.host_mofed) return host_volume(path.name, "/usr/src", path.type);
  if (spec.policy_vgpu_manager() && (path.name == "cgroup" || path.name == "vfio" || path.name == "var-log"))
    return host_volume(path.name, path.host, "Directory");
  return host_volume(path.name, path.host, path.type);
}

/// Mounts host paths by name. ":ro" after a name makes that mount read-only.
void mount(Json& mounts, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const HostPath& path = host_path(name.substr(0, name.find(':')));
    Json entry{{"name", path.name}, {"mountPath", path.mounted_at.empty() ? path.host : path.mounted_at}};
    if (name.ends_with(":ro")) entry["readOnly"] = true;
    if (!path.propagation.empty()) entry["mountPropagation"] = path.propagation;
    mounts.push_back(std::move(entry));
  }
}

/// `only` limits the extras that a ClusterPolicy's container mounts. An NVIDIADriver's containers always mount all.
void mount_extras(Json& mounts, const Pool& pool, std::initializer_list<Extra::Purpose> only = {}) {
  for (const Extra& extra : pool.extras) {
    const bool named = only.size() == 0 || std::find(only.begin(), only.end(), extra.purpose) != only.end();
    if (named || !pool.spec->from_policy()) mounts.insert(mounts.end(), extra.mounts.begin(), extra.mounts.end());
  }
}

void mount_dtk_folder(Json& mounts, const Pool& pool) {
  if (pool.openshift.dtk) mounts.push_back({{"name", dtk_volume}, {"mountPath", dtk_folder}});
}

/// Adds the Driver Toolkit's and the trusted CA's volumes, or their mounts. Upstream orders them differently for
/// a ClusterPolicy and an NVIDIADriver.
void add_openshift_pair(Json& list, const Pool& pool, const Json& dtk, const Json& trusted_ca) {
  const bool ca_first = pool.spec->from_policy();
  if (ca_first && pool.openshift.mounts_trusted_ca()) list.push_back(trusted_ca);
  if (pool.openshift.dtk) list.push_back(dtk);
  if (!ca_first && pool.openshift.mounts_trusted_ca()) list.push_back(trusted_ca);
}

}  // namespace

Json host_volume(std::string_view name, std::string_view path, std::string_view type) {
  Json volume{{"name", name}, {"hostPath", {{"path", path}}}};
  if (!type.empty()) volume["hostPath"]["type"] = type;
  return volume;
}

Json pod_volumes(const Pool& pool) {
  const DriverSpec& spec = *pool.spec;
  Json volumes;
  if (spec.policy_vgpu_manager()) {
    for (const char* name : {"run-nvidia", "host-os-release", "cgroup", "vfio", "host-root", "host-sys", "var-log",
                             "dev-log", "firmware-search-path", "nv-firmware"})
      volumes.push_back(volume_for(host_path(name), spec));
  } else {
    for (const HostPath& path : host_paths) {
      if (spec.vgpu_host_manager() || (path.name != "cgroup" && path.name != "vfio"))
        volumes.push_back(volume_for(path, spec));
    }
    volumes.push_back({{"name", probe_volume}, {"configMap", {{"name", probe_config_map}, {"defaultMode", 0755}}}});
  }
  for (const Extra& extra : pool.extras) {
    if (spec.from_policy() || !extra.mounts.empty()) volumes.push_back(extra.volume);
  }
  const Json bundle{{"key", "ca-bundle.crt"}, {"path", "tls-ca-bundle.pem"}};
  add_openshift_pair(volumes, pool, {{"name", dtk_volume}, {"emptyDir", Json::object()}},
                     {{"name", trusted_ca_config_map},
                      {"configMap", {{"name", trusted_ca_config_map}, {"items", Json::array({bundle})}}}});
  return volumes;
}

Json manager_mounts(const Pool& pool) {
  Json mounts;
  mount(mounts, {"run-nvidia", "host-root:ro", "host-sys"});
  if (!pool.spec->policy_vgpu_manager()) mount(mounts, {"run-mellanox-drivers"});
  return mounts;
}

Json main_mounts(const Pool& pool) {
  const DriverSpec& spec = *pool.spec;
  Json mounts;
  if (spec.policy_vgpu_manager()) {
    mount(mounts, {"run-nvidia", "host-os-release", "vfio", "cgroup", "var-log", "dev-log", "firmware-search-path",
                   "nv-firmware"});
  } else {
    mount(mounts, {"run-nvidia", "run-nvidia-fabricmanager", "run-nvidia-topologyd", "var-log", "dev-log",
                   "host-os-release:ro"});
    if (spec.vgpu_host_manager()) mount(mounts, {"cgroup", "vfio"});
    mount(mounts, {"mlnx-ofed-usr-src", "run-mellanox-drivers"});
    if (spec.from_policy()) mount(mounts, {"host-sys-devices-system", "firmware-search-path", "nv-firmware"});
    if (!spec.from_policy()) mount(mounts, {"firmware-search-path", "host-sys-devices-system", "nv-firmware"});
    mounts.push_back(
        {{"name", probe_volume}, {"mountPath", "/usr/local/bin/startup-probe.sh"}, {"subPath", probe_script_key}});
  }
  mount_extras(mounts, pool);
  add_openshift_pair(
      mounts, pool, {{"name", dtk_volume}, {"mountPath", dtk_folder}},
      {{"name", trusted_ca_config_map}, {"mountPath", "/etc/pki/ca-trust/extracted/pem"}, {"readOnly", true}});
  return mounts;
}

Json peermem_mounts(const Pool& pool) {
  Json mounts;
  mount(mounts, {"run-nvidia", "var-log", "dev-log:ro", "run-mellanox-drivers"});
  mount_extras(mounts, pool, {Extra::Purpose::module_options});
  return mounts;
}

Json module_sidecar_mounts(const Pool& pool) {
  Json mounts;
  mount(mounts, {"run-nvidia", "var-log", "dev-log:ro"});
  mounts[0]["mountPropagation"] = "HostToContainer";
  if (!pool.spec->from_policy()) mount_dtk_folder(mounts, pool);
  mount_extras(mounts, pool, {Extra::Purpose::repositories, Extra::Purpose::certificates});
  if (pool.spec->from_policy()) mount_dtk_folder(mounts, pool);
  return mounts;
}

Json dtk_mounts(const Pool& pool) {
  Json mounts;
  mount_dtk_folder(mounts, pool);
  if (pool.spec->policy_vgpu_manager()) {
    mount(mounts, {"run-nvidia", "var-log", "dev-log"});
  } else {
    mount(mounts, {"var-log", "mlnx-ofed-usr-src", "host-os-release:ro"});
  }
  if (pool.spec->origin != Origin::policy_driver) mount(mounts, {"firmware-search-path", "nv-firmware"});
  return mounts;
}

}  // namespace gpufleet::rules::rendering
