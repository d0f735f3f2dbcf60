#include "rules/driver/render/fields.hpp"

#include <fmt/format.h>

namespace gpufleet::rules::rendering {
namespace {

constexpr const char* shared_fields = R"({
  "@image": {"repository": "string", "image": "string", "version": "string", "imagePullPolicy": "string",
             "imagePullSecrets": ["string"], "env": [{"name!": "string", "value": "string"}]},
  "@oldEnv": {"env": [{"name!": "string", "value": "string", "valueFrom": "retired"}]},
  "@named": {"name": "string"},
  "@probe": {"initialDelaySeconds": "count", "timeoutSeconds": "count", "periodSeconds": "count",
             "successThreshold": "count", "failureThreshold": "count"},
  "@sidecar": {"+": "@image", "enabled": "bool", "args": ["string"]},
  "@installer": {"+": "@image", "args": ["string"], "hostNetwork": "bool", "kernelModuleConfig": "@named",
                 "resources": {"limits": {"*": "quantity"}, "requests": {"*": "quantity"}}},
  "@driver": {"+": "@installer", "manager": "@image", "usePrecompiled": "bool", "useOpenKernelModules": "bool",
              "kernelModuleType": "auto|open|proprietary", "secretEnv": "string", "certConfig": "@named",
              "startupProbe": "@probe", "livenessProbe": "@probe", "readinessProbe": "@probe",
              "rdma": {"enabled": "bool", "useHostMofed": "bool"}, "upgradePolicy": "any"},
  "@profile": {"type!": "string", "localhostProfile": "string"},
  "@pod": {
    "labels": {"*": "string"}, "annotations": {"*": "string"}, "priorityClassName": "string",
    "tolerations": [{"key": "string", "operator": "string", "value": "string", "effect": "string",
                     "tolerationSeconds": "integer"}],
    "podSecurityContext": {
      "runAsUser": "integer", "runAsGroup": "integer", "runAsNonRoot": "bool", "fsGroup": "integer",
      "fsGroupChangePolicy": "string", "supplementalGroups": ["integer"], "supplementalGroupsPolicy": "string",
      "seLinuxOptions": {"user": "string", "role": "string", "type": "string", "level": "string"},
      "seLinuxChangePolicy": "string", "seccompProfile": "@profile", "appArmorProfile": "@profile",
      "sysctls": [{"name!": "string", "value!": "string"}], "windowsOptions": {"*": "any"}}},
  "@eviction": {"force": "bool", "deleteEmptyDir": "bool", "timeoutSeconds": "count"}
})";

/// Replaces each "@name" by that shared description, and each "+" key by the members of the ones that it names.
Json expanded(const Json& fields) {
  static const Json shared = Json::parse(shared_fields);
  if (fields.is_string()) {
    const auto found = shared.find(fields.get_ref<const std::string&>());
    return found == shared.end() ? fields : expanded(*found);
  }
  if (fields.is_array()) return Json::array({expanded(fields[0])});
  Json all = Json::object();
  for (const auto& member : fields.items()) {
    if (member.key() != "+") {
      all[member.key()] = expanded(member.value());
      continue;
    }
    for (const Json& base : member.value()) all.update(expanded(base));
  }
  return all;
}

bool is_quantity(const Json& value) {
  if (!value.is_string()) return value.is_number();
  std::string_view text = value.get_ref<const std::string&>();
  if (text.starts_with('+') || text.starts_with('-')) text.remove_prefix(1);
  const auto number = text.substr(0, text.find_first_not_of("0123456789."));
  if (number.empty() || number == "." || number.find('.') != number.rfind('.')) return false;
  const auto unit = text.substr(number.size());
  const auto starts_with_one_of = [&](std::string_view letters) { return unit.find_first_of(letters) == 0; };
  return unit.empty() || (unit.size() == 1 && starts_with_one_of("numkMGTPE")) ||
         (unit.substr(1) == "i" && starts_with_one_of("KMGTPE")) ||
         (unit.size() > 1 && starts_with_one_of("eE") && unit.find_first_not_of("+-0123456789", 1) == unit.npos);
}

/// The type in words, such as "true or false", if the value is not of it. Otherwise empty.
std::string unmet_type(const Json& value, const std::string& type) {
  if (type == "any") return "";
  if (type == "string") return value.is_string() ? "" : value.is_structured() ? "a string" : "a string (in quotes)";
  if (type == "bool") return value.is_boolean() ? "" : "true or false";
  if (type == "integer") return value.is_number_integer() ? "" : "a whole number";
  if (type == "quantity") return is_quantity(value) ? "" : "a quantity like 500m or 2Gi";
  if (type == "count") {
    const bool fits = value.is_number_integer() && value >= 0 && value <= 2'147'483'647;
    return fits ? "" : "a whole number from 0 to 2147483647";
  }
  const std::string choice = text_at(value, {});
  const bool listed = choice.find('|') == choice.npos && ("|" + type + "|").find("|" + choice + "|") != choice.npos;
  return listed ? "" : "one of " + type;
}

Result<void> wrong_value(const std::string& path, std::string_view wanted, const Json& value) {
  return failure_at(path, fmt::format("must be {}, not {}", wanted, shown(value)));
}

Result<void> check_members(const Json& value, const Json& fields, const std::string& path, Driver& driver) {
  Result<void> outcome;
  for (const auto& member : value.items()) {
    const std::string member_path = path + "." + member.key();
    auto described = fields.find("*");
    if (described == fields.end() && !member.key().ends_with('!')) described = fields.find(member.key());
    if (described == fields.end()) described = fields.find(member.key() + "!");
    if (described == fields.end()) {
      driver.unknown_fields.push_back(error_at(member_path, "unknown field"));
    } else if (auto checked = check_fields(member.value(), *described, member_path, driver); outcome) {
      outcome = std::move(checked);
    }
  }
  for (const auto& field : fields.items()) {
    const auto name = std::string_view(field.key()).substr(0, field.key().size() - 1);
    if (outcome && field.key().ends_with('!') && at(value, {name}).is_null())
      return failure_at(fmt::format("{}.{}", path, name), "is required");
  }
  return outcome;
}

}  // namespace

const Json& nvidia_driver_fields() {
  static const Json fields = expanded(Json::parse(R"({
    "+": ["@driver", "@pod"], "default": "bool", "driverType": "gpu|vgpu|vgpu-host-manager",
    "gds": "@sidecar", "gdrcopy": "@sidecar", "repoConfig": "@named", "virtualTopologyConfig": "@named",
    "licensingConfig": {"name": "string", "secretName": "string", "nlsEnabled": "bool"},
    "nodeSelector": "any", "nodeAffinity": {"*": "any"}})"));
  return fields;
}

const Json& cluster_policy_fields() {
  static const Json fields = expanded(Json::parse(R"({
    "driver": {"+": ["@driver", "@oldEnv"], "enabled": "bool", "useNvidiaDriverCRD": "bool",
               "manager": {"+": ["@image", "@oldEnv"]}, "virtualTopology": {"config": "string"},
               "repoConfig": {"configMapName": "string", "destinationDir": "retired"},
               "affinity": "retired", "nodeSelector": "retired", "podSecurityContext": "retired",
               "priorityClassName": "retired", "rollingUpdate": "retired", "securityContext": "retired",
               "tolerations": "retired", "use_ocp_driver_toolkit": "retired",
               "licensingConfig": {"configMapName": "string", "secretName": "string", "nlsEnabled": "bool"}},
    "daemonsets": {"+": "@pod", "updateStrategy": "any", "rollingUpdate": "any"},
    "gds": {"+": ["@sidecar", "@oldEnv"]}, "gdrcopy": "@sidecar",
    "hostPaths": {"rootFS": "string", "driverInstallDir": "string", "kubeletRootDir": "string"},
    "sandboxWorkloads": {"enabled": "bool", "defaultWorkload": "container|vm-passthrough|vm-vgpu",
                         "mode": "kubevirt|kata"},
    "operator": {"use_ocp_driver_toolkit": "bool", "annotations": "any", "defaultRuntime": "any",
                 "initContainer": "any", "labels": "any", "metrics": "any", "runtimeClass": "any",
                 "defaultGPUMode": "any", "validator": "any"},
    "vgpuManager": "any", "ccManager": "any", "cdi": "any", "dcgm": "any", "dcgmExporter": "any",
    "devicePlugin": "any", "gfd": "any", "kataManager": "any", "kataSandboxDevicePlugin": "any", "mig": "any",
    "migManager": "any", "nodeStatusExporter": "any", "psa": "any", "psp": "any", "sandboxDevicePlugin": "any",
    "toolkit": "any", "validator": "any", "vfioManager": "any", "vgpuDeviceManager": "any"})"));
  return fields;
}

const Json& vgpu_manager_fields() {
  static const Json fields = expanded(Json::parse(R"({
    "+": ["@installer", "@oldEnv"], "enabled": "bool", "driverManager": {"+": ["@image", "@oldEnv"]}})"));
  return fields;
}

const Json& upgrade_policy_fields() {
  static const Json fields = expanded(Json::parse(R"({
    "autoUpgrade": "bool", "maxParallelUpgrades": "count", "maxUnavailable": "any", "podDeletion": "@eviction",
    "waitForCompletion": {"podSelector": "string", "timeoutSeconds": "count"},
    "drain": {"+": "@eviction", "enable": "bool", "podSelector": "string"}})"));
  return fields;
}

Result<void> check_fields(const Json& value, const Json& fields, const std::string& path, Driver& driver) {
  if (value.is_null()) return {};
  if (fields.is_object())
    return value.is_object() ? check_members(value, fields, path, driver) : wrong_value(path, "a mapping", value);
  if (fields == "retired") {
    driver.warnings.push_back(error_at(path, "has no effect: only older releases of the GPU Operator had this field"));
    return {};
  }
  if (fields.is_string()) {
    const std::string wanted = unmet_type(value, fields.get_ref<const std::string&>());
    return wanted.empty() ? Result<void>() : wrong_value(path, wanted, value);
  }
  if (!value.is_array()) return wrong_value(path, "a list", value);
  for (std::size_t index = 0; index < value.size(); ++index) {
    const std::string item_path = fmt::format("{}[{}]", path, index);
    if (value[index].is_null()) return failure_at(item_path, "is empty");
    if (auto checked = check_fields(value[index], fields[0], item_path, driver); !checked) return checked;
  }
  return {};
}

Result<void> check_labels(const Json& labels, const std::string& path) {
  if (labels.is_null()) return {};
  if (!labels.is_object()) return wrong_value(path, "a mapping", labels);
  for (const auto& label : labels.items()) {
    const std::string label_path = path + "." + label.key();
    if (label.value().is_null()) continue;
    if (!label.value().is_string()) return wrong_value(label_path, "a string (in quotes)", label.value());
    auto checked = check_label_key(label.key());
    if (checked) checked = check_label_value(label.value().get_ref<const std::string&>());
    if (!checked) return failure_at(label_path, checked.error().cause);
  }
  return {};
}

StringMap string_map(const Json& object) {
  StringMap map;
  if (!object.is_object()) return map;
  for (const auto& member : object.items()) {
    if (member.value().is_string()) map[member.key()] = member.value().get<std::string>();
  }
  return map;
}

}  // namespace gpufleet::rules::rendering
