// DRIVER_CONFIG_DIGEST. The driver container compares it with the one that it stored on the host, perhaps while
// upstream's operator ran it. So the text that is hashed must be upstream's to the byte: its fields, as Go's spew
// package prints them.

#include <fmt/format.h>

#include "rules/driver/render/pool.hpp"

namespace gpufleet::rules::rendering {
namespace {

/// The fields that are neither empty nor false, in bytewise order of their names.
class DigestInput {
 public:
  void text(const char* name, const std::string& value) {
    if (!value.empty()) fields_[name] = "(string)" + value;
  }
  void flag(const char* name, bool value) {
    if (value) fields_[name] = "(bool)true";
  }
  void texts(const char* name, const Json& values) {
    std::vector<std::string> items;
    for (const Json& value : values) items.push_back(text_at(value, {}));
    list(name, "string", items);
  }
  void variables(const char* name, const Json& env) {
    std::vector<std::string> items;
    for (const Json& variable : sorted(env)) {
      if (variable.contains("valueFrom")) continue;
      items.push_back(fmt::format("{{Name:(string){} Value:(string){}}}", text_at(variable, {"name"}),
                                  text_at(variable, {"value"})));
    }
    list(name, "config.EnvVar", items);
  }
  void storage(const Json& volumes, const Json& mounts) {
    std::vector<std::string> items;
    for (const Json& volume : sorted(volumes)) {
      items.push_back(
          fmt::format("{{Name:(string){} ConfigMapName:(string){} SecretName:(string){} HostPath:(string){}}}",
                      text_at(volume, {"name"}), text_at(volume, {"configMap", "name"}),
                      text_at(volume, {"secret", "secretName"}), text_at(volume, {"hostPath", "path"})));
    }
    list("AdditionalVolumes", "config.VolumeConfig", items);
    items.clear();
    for (const Json& mount : sorted(mounts)) {
      items.push_back(fmt::format("{{Name:(string){} MountPath:(string){} SubPath:(string){} ReadOnly:(bool){}}}",
                                  text_at(mount, {"name"}), text_at(mount, {"mountPath"}), text_at(mount, {"subPath"}),
                                  flag_at(mount, {"readOnly"})));
    }
    list("AdditionalVolumeMounts", "config.VolumeMountConfig", items);
  }

  std::string digest() const {
    std::string all;
    for (const auto& [name, value] : fields_) all.append(name).append(":").append(value);
    return std::to_string(fnv32(all));
  }

 private:
  static std::vector<Json> sorted(const Json& items) {
    std::vector<Json> all(items.begin(), items.end());
    const auto order = [](const Json& item) {
      return std::pair(text_at(item, {"name"}), text_at(item, {"mountPath"}));
    };
    std::stable_sort(all.begin(), all.end(), [&](const Json& a, const Json& b) { return order(a) < order(b); });
    return all;
  }
  void list(const char* name, const char* type, const std::vector<std::string>& items) {
    if (!items.empty()) fields_[name] = fmt::format("([]{})[{}]", type, fmt::join(items, " "));
  }

  std::map<std::string, std::string> fields_;
};

void add_references(DigestInput& input, const Pool& pool) {
  const DriverSpec& spec = *pool.spec;
  input.text("SecretEnvSource", spec.secret_env.name);
  input.text("LicensingConfigName", spec.licensing_secret.name);
  input.text("VirtualTopologyConfig", spec.topology_config.name);
  input.text("KernelModuleConfig", spec.module_config.name);
  input.text("RepoConfig", spec.repo_config.name);
  input.text("CertConfig", spec.cert_config.name);
  Json volumes = Json::array();
  Json mounts = Json::array();
  for (const Extra& extra : pool.extras) {
    volumes.push_back(extra.volume);
    mounts.insert(mounts.end(), extra.mounts.begin(), extra.mounts.end());
  }
  input.storage(volumes, mounts);
}

void add_openshift(DigestInput& input, const Pool& pool) {
  const OpenShift& openshift = pool.openshift;
  input.text("OpenshiftVersion", openshift.version);
  input.flag("DTKEnabled", openshift.dtk);
  input.text("DTKImage", openshift.dtk_image);
  if (openshift.dtk) input.text("RHCOSVersion", pool.key.rhcos);
  input.text("HTTPProxy", openshift.http_proxy);
  input.text("HTTPSProxy", openshift.https_proxy);
  input.text("NoProxy", openshift.no_proxy);
  input.text("TrustedCAConfigMapName", openshift.trusted_ca);
}

}  // namespace

std::uint32_t fnv32(std::string_view text) {
  std::uint32_t hash = 0x811c9dc5;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x01000193;
  return hash;
}

std::string nvidia_driver_digest(const Pool& pool) {
  const DriverSpec& spec = *pool.spec;
  DigestInput input;
  input.text("DriverImage", pool.images.driver);
  input.text("DriverManagerImage", pool.images.manager);
  input.text("DriverType", spec.type);
  input.text("KernelModuleType", spec.kernel_module_type);
  input.texts("DriverArgs", spec.driver.args);
  input.variables("DriverEnv", spec.driver.env);
  input.variables("ManagerEnv", spec.manager.env);
  input.flag("GPUDirectRDMAEnabled", spec.rdma);
  input.flag("UseHostMOFED", spec.rdma && spec.host_mofed);
  if (spec.rdma) input.text("PeermemImage", pool.images.driver);
  input.flag("GDSEnabled", spec.gds.has_value());
  input.text("GDSImage", pool.images.gds);
  if (spec.gds) input.variables("GDSEnv", spec.gds->env);
  input.flag("GDRCopyEnabled", spec.gdrcopy.has_value());
  input.text("GDRCopyImage", pool.images.gdrcopy);
  if (spec.gdrcopy) input.variables("GDRCopyEnv", spec.gdrcopy->env);
  input.flag("UsePrecompiled", spec.precompiled);
  input.text("KernelVersion", pool.key.kernel);
  input.text("HostRoot", spec.host_root);
  add_references(input, pool);
  add_openshift(input, pool);
  return input.digest();
}

std::string cluster_policy_digest(const Containers& containers, const Json& volumes) {
  DigestInput input;
  input.text("DriverManagerImage", text_at(containers.manager, {"image"}));
  input.variables("ManagerEnv", at(containers.manager, {"env"}));
  input.text("DriverImage", text_at(containers.main, {"image"}));
  input.texts("DriverCommand", at(containers.main, {"command"}));
  input.texts("DriverArgs", at(containers.main, {"args"}));
  input.variables("DriverEnv", at(containers.main, {"env"}));
  for (const Json& source : at(containers.main, {"envFrom"}))
    input.text("SecretEnvSource", text_at(source, {"secretRef", "name"}));
  input.flag("GPUDirectRDMAEnabled", !containers.peermem.is_null());
  input.text("PeermemImage", text_at(containers.peermem, {"image"}));
  input.flag("GDSEnabled", !containers.gds.is_null());
  input.text("GDSImage", text_at(containers.gds, {"image"}));
  input.variables("GDSEnv", at(containers.gds, {"env"}));
  input.flag("GDRCopyEnabled", !containers.gdrcopy.is_null());
  input.text("GDRCopyImage", text_at(containers.gdrcopy, {"image"}));
  input.variables("GDRCopyEnv", at(containers.gdrcopy, {"env"}));
  input.flag("DTKEnabled", !containers.dtk.is_null());
  input.text("DTKImage", text_at(containers.dtk, {"image"}));
  input.storage(volumes, at(containers.main, {"volumeMounts"}));
  for (const Json& volume : volumes) {
    if (text_at(volume, {"name"}) == "host-root") input.text("HostRoot", text_at(volume, {"hostPath", "path"}));
  }
  return input.digest();
}

}  // namespace gpufleet::rules::rendering
