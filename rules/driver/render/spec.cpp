#include "rules/driver/render/spec.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "rules/driver/render/fields.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules::rendering {
namespace {

/// A part of an object, and its path for messages.
struct Section {
  const Json* value;
  std::string path;

  Section operator[](std::string_view key) const { return {&at(*value, {key}), fmt::format("{}.{}", path, key)}; }
  bool present() const { return !value->is_null(); }
  std::string text(std::string_view key, std::string_view otherwise = "") const {
    const std::string found = text_at(*value, {key});
    return found.empty() ? std::string(otherwise) : found;
  }
  bool flag(std::string_view key, bool otherwise = false) const { return flag_at(*value, {key}, otherwise); }
  std::vector<std::string> texts(std::string_view key) const {
    std::vector<std::string> all;
    for (const Json& item : at(*value, {key})) all.push_back(text_at(item, {}));
    return all;
  }
  Reference reference() const { return {path, text_at(*value, {})}; }
};

Section spec_of(const Driver& driver) {
  return {&at(driver.source->body, {"spec"}), "spec"};
}

Json probe_timings(const Section& probe, Json timings = Json::object()) {
  for (const char* name :
       {"initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"}) {
    if (const auto number = number_at(*probe.value, {name}); number != 0) timings[name] = number;
  }
  return timings;
}

/// Kubernetes' own timeout of a second is too short for nvidia-smi on a busy node.
Json optional_probe_timings(const Section& probe) {
  return probe.value->empty() ? Json() : probe_timings(probe, {{"timeoutSeconds", 60}});
}

Json default_startup_timings(int delay) {
  return {{"initialDelaySeconds", delay},
          {"timeoutSeconds", 60},
          {"periodSeconds", 10},
          {"successThreshold", 1},
          {"failureThreshold", 120}};
}

/// From 2.17.5 on, nvidia-fs builds only against the open modules. A pinned image is taken to be that new.
bool needs_open_modules(std::string_view version) {
  if (version.starts_with("sha256")) return true;
  if (version.starts_with('v')) version.remove_prefix(1);
  std::array<int, 3> parts{};
  for (int& part : parts) {
    std::from_chars(version.begin(), version.end(), part);
    version.remove_prefix(std::min(version.size(), version.substr(0, version.find('.')).size() + 1));
  }
  return parts >= std::array{2, 17, 5};
}

/// Fills in a DriverSpec from sections whose types have been checked, and keeps the first problem.
class SpecReader {
 public:
  SpecReader(Origin origin, const ClusterSettings& settings, Driver& driver) : driver_(&driver) {
    spec_.origin = origin;
    spec_.owner_name = driver.source->name;
    spec_.owner_uid = driver.source->uid;
    spec_.host_root = settings.host_root;
  }

  SpecResult nvidia_driver(const Section& spec) {
    spec_.type = spec.text("driverType", "gpu");
    read_driver(spec, spec["repoConfig"]["name"], spec["virtualTopologyConfig"]["name"]);
    read_licensing(spec["licensingConfig"], "name", true);
    read_sidecars(spec);
    read_pod(spec);
    read_dtk(spec, spec);
    spec_.wants_dtk = !spec_.precompiled;
    const Section probe = spec["startupProbe"];
    if (!spec_.vgpu_host_manager()) {
      spec_.startup_probe =
          probe.present() ? probe_timings(probe) : default_startup_timings(spec_.precompiled ? 5 : 60);
    } else if (probe.present()) {
      warn(probe.path, "has no effect: a vGPU host manager has no startup probe");
    }
    if (spec_.gds && needs_open_modules(spec_.gds->version) && spec_.kernel_module_type != "open")
      refuse("spec.kernelModuleType", "must be open: GPUDirect Storage 2.17.5 and later needs the open modules");
    return finish();
  }

  SpecResult policy_driver(const Section& spec, const PolicyImages& images) {
    const Section driver = spec["driver"];
    read_driver(driver, driver["repoConfig"]["configMapName"], driver["virtualTopology"]["config"]);
    read_licensing(driver["licensingConfig"], "configMapName", false);
    read_sidecars(spec);
    read_policy_common(spec);
    // The variable names an image that builds its modules, which has no tag for each kernel.
    if (!spec_.precompiled) default_image(spec_.driver, image_variable::driver, images);
    if (spec_.gds) default_image(*spec_.gds, image_variable::gds, images);
    if (spec_.gdrcopy) default_image(*spec_.gdrcopy, image_variable::gdrcopy, images);
    spec_.startup_probe = probe_timings(driver["startupProbe"], default_startup_timings(60));
    return finish();
  }

  SpecResult vgpu_manager(const Section& spec, const PolicyImages& images) {
    read_installer(spec["vgpuManager"], "driverManager");
    default_image(spec_.driver, image_variable::vgpu_manager, images);
    read_policy_common(spec);
    return finish();
  }

 private:
  void refuse(const std::string& field, const std::string& cause) {
    if (!problem_) problem_ = error_at(field, cause);
  }

  void warn(const std::string& field, const std::string& cause) {
    Error warning = error_at(field, cause);
    auto& all = driver_->warnings;
    if (std::find(all.begin(), all.end(), warning) == all.end()) all.push_back(std::move(warning));
  }

  SpecResult finish() {
    if (problem_) return failure(*problem_);
    return std::make_shared<const DriverSpec>(std::move(spec_));
  }

  std::string read_pull_policy(const Section& section) {
    std::string policy = section.text("imagePullPolicy", "IfNotPresent");
    if (policy == "Always" || policy == "IfNotPresent" || policy == "Never") return policy;
    // Upstream accepts any value in a ClusterPolicy, so existing clusters have wrong ones.
    const std::string field = section["imagePullPolicy"].path;
    if (spec_.from_policy()) warn(field, "has no effect unless it is Always, IfNotPresent or Never");
    if (!spec_.from_policy()) refuse(field, "must be one of Always|IfNotPresent|Never, not " + shown(policy));
    return "IfNotPresent";
  }

  Program read_program(const Section& section) {
    Program program{section.path,
                    section.text("repository"),
                    section.text("image"),
                    section.text("version"),
                    read_pull_policy(section),
                    section.texts("imagePullSecrets"),
                    section.texts("args")};
    for (const Json& variable : at(*section.value, {"env"})) {
      const std::string field = fmt::format("{}.env[{}].name", section.path, program.env.size());
      const std::string name = text_at(variable, {"name"});
      if (name.empty() || name.find('=') != std::string::npos) refuse(field, shown(name) + " is not a variable name");
      if (name == digest_variable) refuse(field, name + " is set by the controller; remove it");
      program.env.push_back({{"name", name}, {"value", text_at(variable, {"value"})}});
    }
    return program;
  }

  /// The image becomes part of the spec, so a new one is rolled out, through every stage, as an edit would be.
  void default_image(Program& program, const char* variable, const PolicyImages& images) {
    if (!(program.repository + program.image + program.version).empty()) return;
    program.variable = variable;
    if (const auto found = images.find(variable); found != images.end())
      program.image = spec_.images_from_environment[variable] = found->second;
  }

  void read_installer(const Section& section, std::string_view manager_key) {
    spec_.driver = read_program(section);
    spec_.manager = read_program(section[manager_key]);
    spec_.module_config = section["kernelModuleConfig"]["name"].reference();
    spec_.resources = *section["resources"].value;
    spec_.host_network = section.flag("hostNetwork");
  }

  void read_driver(const Section& section, const Section& repo_config, const Section& topology_config) {
    read_installer(section, "manager");
    if (!spec_.from_policy() && spec_.driver.image.empty()) spec_.driver.image = "nvcr.io/nvidia/driver";
    spec_.precompiled = section.flag("usePrecompiled");
    spec_.kernel_module_type = section.text("kernelModuleType", "auto");
    if (section.flag("useOpenKernelModules") && spec_.kernel_module_type != "open")
      warn(section["useOpenKernelModules"].path, "has no effect; set kernelModuleType to open instead");
    read_rdma(section["rdma"]);
    spec_.liveness_probe = optional_probe_timings(section["livenessProbe"]);
    spec_.readiness_probe = optional_probe_timings(section["readinessProbe"]);
    spec_.repo_config = repo_config.reference();
    spec_.cert_config = section["certConfig"]["name"].reference();
    spec_.topology_config = topology_config.reference();
    spec_.secret_env = section["secretEnv"].reference();
    if (!spec_.precompiled) return;
    for (Reference* unused : {&spec_.repo_config, &spec_.cert_config, &spec_.secret_env}) {
      if (unused->name.empty() || (unused == &spec_.secret_env && !spec_.from_policy())) continue;
      warn(unused->field, "has no effect with usePrecompiled, which builds nothing on the node");
      if (spec_.from_policy()) unused->name.clear();  // an NVIDIADriver's digest still holds the name
    }
  }

  void read_rdma(const Section& rdma) {
    spec_.rdma = rdma.flag("enabled");
    // An NVIDIADriver mounts the host's sources even without RDMA.
    spec_.host_mofed = rdma.flag("useHostMofed") && (spec_.rdma || !spec_.from_policy());
  }

  void read_licensing(const Section& section, std::string_view config_map_key, bool token_by_default) {
    spec_.licensing_secret = section["secretName"].reference();
    spec_.licensing_config = section[config_map_key].reference();
    if (spec_.licensing_secret.name.empty() && spec_.licensing_config.name.empty()) return;
    spec_.licensing_token = section.flag("nlsEnabled", token_by_default);
    if (spec_.licensing_secret.name.empty() || spec_.licensing_config.name.empty()) return;
    warn(spec_.licensing_config.field, "has no effect beside secretName");
    spec_.licensing_config.name.clear();
  }

  std::optional<Program> read_sidecar(const Section& section) {
    if (!section.flag("enabled")) return std::nullopt;
    if (spec_.precompiled)
      refuse(section["enabled"].path, "is not supported with precompiled drivers (usePrecompiled)");
    return read_program(section);
  }

  void read_sidecars(const Section& spec) {
    spec_.gds = read_sidecar(spec["gds"]);
    spec_.gdrcopy = read_sidecar(spec["gdrcopy"]);
  }

  void read_dtk(const Section& spec, const Section& driver) {
    spec_.dtk_resources = *driver["resources"].value;
    spec_.dtk_gds = spec["gds"].flag("enabled");
    spec_.dtk_gdrcopy = spec["gdrcopy"].flag("enabled");
  }

  void read_policy_common(const Section& spec) {
    read_pod(spec["daemonsets"]);
    spec_.wants_dtk = spec["operator"].flag("use_ocp_driver_toolkit", true) && !spec["driver"].flag("usePrecompiled");
    read_dtk(spec, spec["driver"]);
  }

  bool is_reserved_label(const std::string& key) const {
    if (key == "app" || key == label::component || key == "nvidia.com/precompiled") return true;
    return spec_.from_policy() ? key == "app.kubernetes.io/part-of" : key.starts_with("app.kubernetes.io/");
  }

  void read_metadata(const Section& section) {
    const Section labels = section["labels"];
    if (const auto checked = check_labels(*labels.value, labels.path); !checked && !problem_)
      problem_ = checked.error();
    for (const auto& [key, value] : string_map(*labels.value)) {
      if (is_reserved_label(key)) warn(labels[key].path, "has no effect: the label is reserved");
      if (!is_reserved_label(key)) spec_.labels[key] = value;
    }
    const Section annotations = section["annotations"];
    spec_.annotations = string_map(*annotations.value);
    for (const auto& [key, value] : spec_.annotations) {
      std::string lower = key;  // unlike a label's, an annotation's prefix may have capitals
      for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      if (const auto checked = check_label_key(lower); !checked) refuse(annotations[key].path, checked.error().cause);
      if (key.starts_with("gpufleet.io/")) refuse(annotations[key].path, "is reserved for the controller; remove it");
    }
  }

  void read_pod(const Section& section) {
    read_metadata(section);
    spec_.priority_class = section.text("priorityClassName", "system-node-critical");
    spec_.security_context = *section["podSecurityContext"].value;
    // An NVIDIADriver's tolerations add to the default one. A ClusterPolicy's replace it.
    const Json& tolerations = *section["tolerations"].value;
    if (!spec_.from_policy() || tolerations.empty())
      spec_.tolerations.push_back({{"key", "nvidia.com/gpu"}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
    for (const Json& toleration : tolerations) spec_.tolerations.push_back(toleration);
  }

  DriverSpec spec_;
  Driver* driver_;
  std::optional<Error> problem_;
};

}  // namespace

SpecResult read_nvidia_driver_spec(const ClusterSettings& settings, Driver& driver) {
  const Section spec = spec_of(driver);
  if (!spec.present()) return failure_at("spec", "is required");
  if (const auto checked = check_fields(*spec.value, nvidia_driver_fields(), spec.path, driver); !checked)
    return failure(checked.error());
  return SpecReader(Origin::nvidia_driver, settings, driver).nvidia_driver(spec);
}

SpecResult read_policy_driver_spec(const ClusterSettings& settings, const PolicyImages& images, Driver& driver) {
  const Section spec = spec_of(driver);
  if (const auto checked = check_fields(*spec.value, cluster_policy_fields(), spec.path, driver); !checked)
    return failure(checked.error());
  return SpecReader(Origin::policy_driver, settings, driver).policy_driver(spec, images);
}

SpecResult read_vgpu_manager_spec(const ClusterSettings& settings, const PolicyImages& images, Driver& driver) {
  const Section spec = spec_of(driver);
  const Section manager = spec["vgpuManager"];
  if (const auto checked = check_fields(*manager.value, vgpu_manager_fields(), manager.path, driver); !checked)
    return failure(checked.error());
  if (!settings.sandbox_workloads || !manager.flag("enabled")) return nullptr;
  Driver scratch;  // takes the unknown fields, which read_policy_driver_spec has reported already
  if (const auto checked = check_fields(*spec.value, cluster_policy_fields(), spec.path, scratch); !checked)
    return failure(checked.error());
  return SpecReader(Origin::policy_vgpu_manager, settings, driver).vgpu_manager(spec, images);
}

}  // namespace gpufleet::rules::rendering
