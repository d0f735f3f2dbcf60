// Volumes for the user's ConfigMaps and Secrets, and for the host's subscriptions.

#include <fmt/format.h>

#include "base/fingerprint.hpp"
#include "rules/driver/render/fields.hpp"
#include "rules/driver/render/pool.hpp"

namespace gpufleet::rules::rendering {
namespace {

using Purpose = Extra::Purpose;

struct PackageFolders {
  const char* repositories;
  const char* certificates;
};

bool is_suse(const std::string& os) {
  return os == "sles" || os == "sl-micro";
}

std::optional<PackageFolders> package_folders(const std::string& os) {
  if (os == "ubuntu" || os == "debian") return {{"/etc/apt/sources.list.d", "/usr/local/share/ca-certificates"}};
  if (os == "centos" || os == "rhcos" || os == "rhel" || os == "rocky" || os == "ol")
    return {{"/etc/yum.repos.d", "/etc/pki/ca-trust/extracted/pem"}};
  if (is_suse(os)) return {{"/etc/zypp/repos.d", "/etc/pki/trust/anchors"}};
  return std::nullopt;
}

Json read_only_mount(const std::string& volume, const std::string& path, const std::string& file = "") {
  Json mount{{"name", volume}, {"mountPath", path}, {"readOnly", true}};
  if (!file.empty()) mount["subPath"] = file;
  return mount;
}

class ExtrasBuilder {
 public:
  ExtrasBuilder(const Pool& pool, const RenderContext& context) : pool_(&pool), context_(&context) {}

  Result<std::vector<Extra>> build() {
    const DriverSpec& spec = *pool_->spec;
    require(kube::secrets, spec.secret_env);
    // In upstream's order, so that the pod template equals upstream's.
    if (!spec.from_policy()) add_package_sources();
    if (!spec.from_policy()) add_folder(Purpose::module_options, spec.module_config, "/drivers");
    add_licensing();
    add_topology();
    if (spec.from_policy()) add_folder(Purpose::module_options, spec.module_config, "/drivers");
    if (spec.from_policy() && spec.precompiled && is_suse(pool_->key.os_id))
      add_host_path(Purpose::host_modules, "lib-modules", "/lib/modules", "Directory", "/run/host/lib/modules");
    if (spec.origin == Origin::policy_driver) add_package_sources();
    if (problem_) return failure(*problem_);
    return std::move(extras_);
  }

 private:
  /// Whether the reference is set and its object exists.
  bool require(const kube::Resource& kind, const Reference& reference) {
    if (reference.name.empty()) return false;
    if (context_->objects.contains({kind, reference.name})) return true;
    if (!problem_) {
      problem_ = error_at(reference.field,
                          fmt::format("{} {} is not found in namespace {}; create it or remove the field{}", kind.kind,
                                      shown(reference.name), pool_->namespace_name, context_->missing_object_hint));
    }
    return false;
  }

  /// The ConfigMap's own name, unless that is no valid volume name or the pod uses it for another volume.
  std::string volume_name(const std::string& config_map, Purpose purpose) const {
    bool usable = config_map.size() <= 63 && config_map.find('.') == std::string::npos &&
                  !config_map.starts_with("subscription-config-");
    const DriverSpec& spec = *pool_->spec;
    if (config_map == "licensing-config") usable = (spec.licensing_secret.name + spec.licensing_config.name).empty();
    if (config_map == "topology-config") usable = spec.topology_config.name.empty();
    for (const Json& volume : pod_volumes(*pool_)) usable = usable && text_at(volume, {"name"}) != config_map;
    for (const Extra& extra : extras_) usable = usable && text_at(extra.volume, {"name"}) != config_map;
    return usable ? config_map : fmt::format("config-{}-{}", static_cast<int>(purpose), fingerprint(config_map));
  }

  /// Each key is mounted by itself, so that the image's own files in the folder stay visible.
  void add_folder(Purpose purpose, const Reference& reference, std::string_view folder) {
    if (!require(kube::config_maps, reference)) return;
    const std::string name = volume_name(reference.name, purpose);
    Extra extra{purpose, {{"name", name}, {"configMap", {{"name", reference.name}}}}, Json::array()};
    const Json& data = at(find_object(*context_, kube::config_maps, reference.name), {"data"});
    for (auto file = data.begin(); data.is_object() && file != data.end(); ++file) {
      extra.volume["configMap"]["items"].push_back({{"key", file.key()}, {"path", file.key()}});
      extra.mounts.push_back(read_only_mount(name, fmt::format("{}/{}", folder, file.key()), file.key()));
    }
    extras_.push_back(std::move(extra));
  }

  void add_files(Purpose purpose, const std::string& name, const kube::Resource& kind, const Reference& reference,
                 const std::vector<std::string>& paths) {
    if (!require(kind, reference)) return;
    Json source{{kind == kube::secrets ? "secretName" : "name", reference.name}};
    Json mounts;
    for (const std::string& path : paths) {
      const std::string file = path.substr(path.rfind('/') + 1);
      source["items"].push_back({{"key", file}, {"path", file}});
      mounts.push_back(read_only_mount(name, path, file));
    }
    extras_.push_back({purpose, {{"name", name}, {kind == kube::secrets ? "secret" : "configMap", source}}, mounts});
  }

  void add_host_path(Purpose purpose, const std::string& name, const char* host, const char* type, const char* path) {
    extras_.push_back({purpose, host_volume(name, host, type), Json::array({read_only_mount(name, path)})});
  }

  void add_licensing() {
    const DriverSpec& spec = *pool_->spec;
    std::vector<std::string> paths{"/drivers/gridd.conf"};
    if (spec.licensing_token) paths.emplace_back("/drivers/ClientConfigToken/client_configuration_token.tok");
    add_files(Purpose::licensing, "licensing-config", kube::secrets, spec.licensing_secret, paths);
    add_files(Purpose::licensing, "licensing-config", kube::config_maps, spec.licensing_config, paths);
  }

  void add_topology() {
    add_files(Purpose::topology, "topology-config", kube::config_maps, pool_->spec->topology_config,
              {"/etc/nvidia/nvidia-topologyd.conf"});
  }

  void add_package_sources() {
    const DriverSpec& spec = *pool_->spec;
    if (spec.precompiled) return;
    if (const auto folders = package_folders(pool_->key.os_id)) {
      add_folder(Purpose::repositories, spec.repo_config, folders->repositories);
      add_folder(Purpose::certificates, spec.cert_config, folders->certificates);
    } else if (const Reference& used = spec.repo_config.name.empty() ? spec.cert_config : spec.repo_config;
               !used.name.empty()) {
      problem_ = error_at(used.field, "is not supported on the operating system " + shown(pool_->key.os_id));
    }
    add_subscriptions();
  }

  void add_subscriptions() {
    int count = 0;
    const auto add = [&](const char* host, const char* type, const char* path) {
      add_host_path(Purpose::subscription, fmt::format("subscription-config-{}", count++), host, type, path);
    };
    if (is_suse(pool_->key.os_id)) {
      add("/etc/SUSEConnect", "FileOrCreate", "/etc/SUSEConnect");
      add("/etc/zypp/credentials.d", "Directory", "/etc/zypp/credentials.d");
    }
    // CRI-O mounts these by itself, and a site with its own repositories may not have them.
    if (pool_->key.os_id == "rhel" && pool_->openshift.version.empty() && context_->runtime != "cri-o" &&
        pool_->spec->repo_config.name.empty()) {
      add("/etc/pki/entitlement", "Directory", "/run/secrets/etc-pki-entitlement");
      add("/etc/yum.repos.d/redhat.repo", "File", "/run/secrets/redhat.repo");
      add("/etc/rhsm", "Directory", "/run/secrets/rhsm");
    }
  }

  const Pool* pool_;
  const RenderContext* context_;
  std::vector<Extra> extras_;
  std::optional<Error> problem_;
};

}  // namespace

Result<std::vector<Extra>> resolve_extras(const Pool& pool, const RenderContext& context) {
  return ExtrasBuilder(pool, context).build();
}

}  // namespace gpufleet::rules::rendering
