#include <fmt/format.h>

#include "rules/driver/render/pool.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules::rendering {
namespace {

/// Builds a container's environment. A repeated name is kept here, because a ClusterPolicy's digest covers it.
class Environment {
 public:
  explicit Environment(const Pool& pool) : pool_(&pool) {}

  void append(std::string_view name, std::string_view value) { list_.push_back({{"name", name}, {"value", value}}); }
  void set(std::string_view name, std::string_view value) {
    for (Json& variable : list_) {
      if (!pool_->spec->from_policy() || text_at(variable, {"name"}) != name) continue;
      variable = {{"name", name}, {"value", value}};
      return;
    }
    append(name, value);
  }
  void flag(std::string_view name, bool on) {
    if (on) set(name, "true");
  }
  void from_pod(std::string_view name, std::string_view path) {
    list_.push_back({{"name", name}, {"valueFrom", {{"fieldRef", {{"fieldPath", path}}}}}});
  }
  void from_user(const Program& program) {
    for (const Json& variable : program.env) set(text_at(variable, {"name"}), text_at(variable, {"value"}));
  }

  /// Keeps NVIDIA's container runtime, which needs the driver, away from the container.
  void hide_gpus() { append("NVIDIA_VISIBLE_DEVICES", "void"); }
  void digest_if_known() {
    if (!pool_->spec->from_policy()) append(digest_variable, nvidia_driver_digest(*pool_));
  }
  void host_root() {
    const std::string& root = pool_->spec->host_root;
    if (pool_->spec->from_policy() && !root.empty() && root != "/") set("HOST_ROOT", root);
  }
  void rdma() {
    flag("GPU_DIRECT_RDMA_ENABLED", pool_->spec->rdma);
    flag("USE_HOST_MOFED", pool_->spec->rdma && pool_->spec->host_mofed);
  }
  void module_type() {
    set("KERNEL_MODULE_TYPE", pool_->spec->kernel_module_type);
    flag("OPEN_KERNEL_MODULES_ENABLED", pool_->spec->kernel_module_type == "open");
  }
  void openshift_version(bool wanted) {
    if (wanted && !pool_->openshift.version.empty()) set("OPENSHIFT_VERSION", pool_->openshift.version);
  }
  void dtk_fallback() {
    if (!pool_->openshift.dtk_image_missing()) return;
    set("RHCOS_IMAGE_MISSING", "true");
    set("RHCOS_VERSION", pool_->key.rhcos);
  }
  void proxy(std::string_view upper, std::string_view lower, const std::string& value) {
    if (value.empty() || !pool_->openshift.proxy_in_pod) return;
    append(upper, value);
    append(lower, value);
  }

  const Json& list() const { return list_; }

 private:
  const Pool* pool_;
  Json list_ = Json::array();
};

Environment manager_environment(const Pool& pool) {
  const bool for_driver = !pool.spec->policy_vgpu_manager();
  Environment env(pool);
  env.from_pod("NODE_NAME", "spec.nodeName");
  env.hide_gpus();
  env.append("ENABLE_GPU_POD_EVICTION", for_driver ? "true" : "false");
  env.append("ENABLE_AUTO_DRAIN", "false");
  if (for_driver) {
    env.append("DRAIN_USE_FORCE", "false");
    env.append("DRAIN_POD_SELECTOR_LABEL", "");
    env.append("DRAIN_TIMEOUT_SECONDS", "0s");
    env.append("DRAIN_DELETE_EMPTYDIR_DATA", "false");
  }
  env.from_pod("OPERATOR_NAMESPACE", "metadata.namespace");
  env.digest_if_known();
  env.host_root();
  env.rdma();
  env.from_user(pool.spec->manager);
  return env;
}

Environment nvidia_driver_environment(const Pool& pool) {
  Environment env(pool);
  env.hide_gpus();
  env.from_pod("NODE_NAME", "spec.nodeName");
  env.from_pod("NODE_IP", "status.hostIP");
  env.digest_if_known();
  env.module_type();
  env.flag("GDS_ENABLED", pool.spec->gds.has_value());
  env.flag("GDRCOPY_ENABLED", pool.spec->gdrcopy.has_value());
  env.openshift_version(pool.openshift.dtk);
  env.from_user(pool.spec->driver);
  env.rdma();
  env.dtk_fallback();
  env.proxy("HTTP_PROXY", "http_proxy", pool.openshift.http_proxy);
  env.proxy("HTTPS_PROXY", "https_proxy", pool.openshift.https_proxy);
  env.proxy("NO_PROXY", "no_proxy", pool.openshift.no_proxy);
  return env;
}

Environment policy_driver_environment(const Pool& pool) {
  Environment env(pool);
  env.from_pod("NODE_NAME", "spec.nodeName");
  env.from_pod("NODE_IP", "status.hostIP");
  env.host_root();
  env.module_type();
  env.flag("GDRCOPY_ENABLED", pool.spec->gdrcopy.has_value());
  env.flag("GDS_ENABLED", pool.spec->gds.has_value());
  env.rdma();
  env.from_user(pool.spec->driver);
  env.openshift_version(!pool.spec->precompiled);
  env.proxy("HTTPS_PROXY", "https_proxy", pool.openshift.https_proxy);
  env.proxy("HTTP_PROXY", "http_proxy", pool.openshift.http_proxy);
  env.proxy("NO_PROXY", "no_proxy", pool.openshift.no_proxy);
  env.dtk_fallback();
  return env;
}

Environment main_environment(const Pool& pool) {
  if (pool.spec->origin == Origin::nvidia_driver) return nvidia_driver_environment(pool);
  if (pool.spec->origin == Origin::policy_driver) return policy_driver_environment(pool);
  Environment env(pool);
  env.host_root();
  env.openshift_version(true);
  env.from_user(pool.spec->driver);
  env.dtk_fallback();
  return env;
}

Json privileged_container(const Pool& pool, std::string_view name, const std::string& image,
                          std::string_view pull_policy, const Environment& env, const Json& mounts) {
  Json container{{"name", name},
                 {"image", image},
                 {"imagePullPolicy", pull_policy},
                 {"env", env.list()},
                 {"volumeMounts", mounts}};
  container["securityContext"] = {{"privileged", true}, {"seLinuxOptions", {{"level", "s0"}}}};
  if (!pool.spec->resources.empty()) container["resources"] = pool.spec->resources;
  return container;
}

void run(Json& container, const std::vector<std::string>& command, const std::vector<std::string>& args) {
  container["command"] = command;
  container["args"] = args;
}

void read_secret_env(Json& container, const DriverSpec& spec) {
  if (!spec.secret_env.name.empty()) container["envFrom"].push_back({{"secretRef", {{"name", spec.secret_env.name}}}});
}

Json exec_probe(Json timings, const std::vector<std::string>& command) {
  timings["exec"]["command"] = command;
  return timings;
}

Json sidecar_probe(const std::string& test, int period, int failures) {
  return exec_probe({{"initialDelaySeconds", period},
                     {"periodSeconds", period},
                     {"timeoutSeconds", 10},
                     {"successThreshold", 1},
                     {"failureThreshold", failures}},
                    {"sh", "-c", test});
}

Json manager_container(const Pool& pool) {
  Json container = privileged_container(pool, "k8s-driver-manager", pool.images.manager, pool.spec->manager.pull_policy,
                                        manager_environment(pool), manager_mounts(pool));
  container["securityContext"].erase("seLinuxOptions");
  run(container, {"driver-manager"}, {"uninstall_driver"});
  return container;
}

void add_driver_probes(Json& container, const DriverSpec& spec) {
  if (!spec.startup_probe.is_null()) {
    container["startupProbe"] = exec_probe(spec.startup_probe, {"sh", "/usr/local/bin/startup-probe.sh"});
    container["lifecycle"]["preStop"]["exec"]["command"] = {
        "/bin/sh", "-c",
        "rm -f /run/nvidia/validations/.driver-ctr-ready /run/nvidia/validations/.driver-daemons-status"};
  }
  const std::vector<std::string> driver_answers{"nvidia-smi", "-L"};
  if (!spec.liveness_probe.is_null()) container["livenessProbe"] = exec_probe(spec.liveness_probe, driver_answers);
  if (!spec.readiness_probe.is_null()) container["readinessProbe"] = exec_probe(spec.readiness_probe, driver_answers);
}

Json main_container(const Pool& pool) {
  const DriverSpec& spec = *pool.spec;
  Json container =
      privileged_container(pool, spec.policy_vgpu_manager() ? "nvidia-vgpu-manager-ctr" : "nvidia-driver-ctr",
                           pool.images.driver, spec.driver.pull_policy, main_environment(pool), main_mounts(pool));
  // An NVIDIADriver's args are added after the entrypoint's subcommand. A ClusterPolicy's replace the subcommand.
  std::vector<std::string> args = spec.driver.args;
  if (!spec.from_policy() || args.empty()) args.insert(args.begin(), "init");
  run(container, {"nvidia-driver"}, args);
  if (pool.openshift.dtk) run(container, {"ocp_dtk_entrypoint"}, {"nv-ctr-run-with-dtk"});
  read_secret_env(container, spec);
  add_driver_probes(container, spec);
  return container;
}

Json peermem_container(const Pool& pool) {
  Environment env(pool);
  if (!pool.spec->from_policy()) env.hide_gpus();
  env.host_root();
  env.flag("USE_HOST_MOFED", pool.spec->host_mofed);
  Json container = privileged_container(pool, "nvidia-peermem-ctr", pool.images.driver, pool.spec->driver.pull_policy,
                                        env, peermem_mounts(pool));
  run(container, {"nvidia-driver"}, {"reload_nvidia_peermem"});
  container["startupProbe"] = sidecar_probe("nvidia-driver probe_nvidia_peermem", 10, 120);
  container["livenessProbe"] = sidecar_probe("nvidia-driver probe_nvidia_peermem", 30, 1);
  return container;
}

/// A sidecar that builds and loads one more kernel module once the driver is there.
struct ModuleSidecar {
  const char* container;
  const char* installer;
  const char* dtk_subcommand;
  const char* module;
};
constexpr ModuleSidecar gds_sidecar{"nvidia-fs-ctr", "nvidia-gds-driver", "nv-fs-ctr-run-with-dtk", "nvidia_fs"};
constexpr ModuleSidecar gdrcopy_sidecar{"nvidia-gdrcopy-ctr", "nvidia-gdrcopy-driver", "gdrcopy-ctr-run-with-dtk",
                                        "gdrdrv"};

std::string after_waiting(std::string_view condition, std::string_view awaited, std::string_view command) {
  return fmt::format("until {}; do echo 'waiting for {}'; sleep 10; done; exec {}", condition, awaited, command);
}

Json module_container(const Pool& pool, const ModuleSidecar& sidecar, const Program& program,
                      const std::string& image) {
  Environment env(pool);
  env.host_root();
  env.from_user(program);
  if (pool.spec->from_policy()) env.dtk_fallback();
  Json container =
      privileged_container(pool, sidecar.container, image, program.pull_policy, env, module_sidecar_mounts(pool));
  if (pool.openshift.dtk) {
    run(container, {"ocp_dtk_entrypoint"}, {sidecar.dtk_subcommand});
  } else {
    // The user's arguments are the script's parameters, so the shell never reads them as code.
    std::vector<std::string> args{after_waiting("test -d /run/nvidia/driver/usr/src && lsmod | grep -q nvidia",
                                                "the driver", fmt::format("{} install \"$@\"", sidecar.installer)),
                                  sidecar.container};
    args.insert(args.end(), program.args.begin(), program.args.end());
    run(container, {"bash", "-c"}, args);
  }
  read_secret_env(container, *pool.spec);
  container["startupProbe"] = sidecar_probe(fmt::format("lsmod | grep {}", sidecar.module), 10, 120);
  return container;
}

Json dtk_container(const Pool& pool) {
  const bool missing = pool.openshift.dtk_image_missing();
  Environment env(pool);
  env.append("RHCOS_VERSION", pool.key.rhcos);
  env.hide_gpus();
  env.digest_if_known();
  env.host_root();
  env.flag("RHCOS_IMAGE_MISSING", missing && !pool.spec->from_policy());
  env.flag("GDS_ENABLED", pool.spec->dtk_gds);
  env.flag("GDRCOPY_ENABLED", pool.spec->dtk_gdrcopy);
  env.flag("RHCOS_IMAGE_MISSING", missing && pool.spec->from_policy());
  Json container = privileged_container(pool, "openshift-driver-toolkit-ctr",
                                        missing ? pool.images.driver : pool.openshift.dtk_image, "IfNotPresent", env,
                                        dtk_mounts(pool));
  container.erase("resources");
  if (!pool.spec->dtk_resources.empty()) container["resources"] = pool.spec->dtk_resources;
  run(container, {"bash", "-c"},
      {after_waiting(fmt::format("test -f {}/dir_prepared", dtk_folder), "the sources",
                     fmt::format("{}/ocp_dtk_entrypoint dtk-build-driver", dtk_folder))});
  return container;
}

/// Keeps the last of each name, as the kubelet would. The API server warns of repeats, and cannot merge them.
void drop_repeated_variables(Json& container) {
  std::set<std::string> seen;
  std::vector<Json> kept;
  const Json& all = container["env"];
  for (auto variable = all.rbegin(); variable != all.rend(); ++variable) {
    if (seen.insert(text_at(*variable, {"name"})).second) kept.push_back(*variable);
  }
  std::reverse(kept.begin(), kept.end());
  container["env"] = kept;
  if (kept.empty()) container.erase("env");
}

}  // namespace

Containers make_containers(const Pool& pool, const Json& volumes) {
  const DriverSpec& spec = *pool.spec;
  Containers all{manager_container(pool), main_container(pool)};
  if (spec.rdma) all.peermem = peermem_container(pool);
  if (spec.gds) all.gds = module_container(pool, gds_sidecar, *spec.gds, pool.images.gds);
  if (spec.gdrcopy) all.gdrcopy = module_container(pool, gdrcopy_sidecar, *spec.gdrcopy, pool.images.gdrcopy);
  if (pool.openshift.dtk) all.dtk = dtk_container(pool);

  if (spec.origin == Origin::policy_driver) {
    const Json digest{{"name", digest_variable}, {"value", cluster_policy_digest(all, volumes)}};
    for (Json* container : {&all.manager, &all.main, &all.dtk}) {
      if (!container->is_null()) (*container)["env"].push_back(digest);
    }
  }
  for (Json* container : {&all.manager, &all.main, &all.peermem, &all.gds, &all.gdrcopy, &all.dtk}) {
    if (!container->is_null()) drop_repeated_variables(*container);
  }
  return all;
}

}  // namespace gpufleet::rules::rendering
