// Which pool serves a node, and what its objects are called.

#include <fmt/format.h>

#include "base/fingerprint.hpp"
#include "rules/driver/render/pool.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace rendering {
namespace {

constexpr std::size_t longest_label_value = 63;
constexpr std::size_t longest_object_name = 253;

/// A label value as part of an object's name.
std::string in_name(std::string text) {
  for (char& letter : text)
    letter = letter == '_' ? '.' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

bool is_letter_or_digit(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0;
}

/// A name may have a dot only between two letters or digits. A name that is valid already stays as it is.
std::string valid_name(std::string name) {
  for (std::size_t index = 0; index < name.size(); ++index) {
    const bool joins =
        name[index] == '.' && index > 0 && is_letter_or_digit(name[index - 1]) && is_letter_or_digit(name[index + 1]);
    if (!joins && !is_letter_or_digit(name[index])) name[index] = '-';
  }
  while (name.ends_with('-')) name.pop_back();
  return name;
}

std::string cut_with_hash(std::string_view prefix, const std::string& hash) {
  prefix = prefix.substr(0, longest_label_value - hash.size() - 1);
  while (prefix.ends_with('.')) prefix.remove_suffix(1);
  return fmt::format("{}-{}", prefix, hash);
}

std::string nvidia_driver_pool_name(const DriverSpec& spec, const Platform& key) {
  const std::string& variant = key.kernel.empty() ? key.rhcos : key.kernel;
  std::string hash = std::to_string(fnv32(variant.empty() ? spec.owner_uid : spec.owner_uid + "-" + variant));
  for (char& digit : hash) digit = "456789bcdf"[digit - '0'];
  return valid_name(cut_with_hash(fmt::format("nvidia-{}-driver-{}", spec.type, in_name(key.os_tag())), hash));
}

std::string policy_base_name(const DriverSpec& spec) {
  return spec.policy_vgpu_manager() ? "nvidia-vgpu-manager-daemonset" : "nvidia-driver-daemonset";
}

std::string precompiled_policy_name(const DriverSpec& spec, const Platform& key) {
  return valid_name(
      fmt::format("{}-{}-{}", policy_base_name(spec), kernel_in_name(key.kernel), in_name(key.os_id + key.os_version)));
}

/// Tells apart the kernels that kernel_in_name makes the same.
std::string architecture_suffix(const Platform& key) {
  if (key.kernel.find("aarch64_64k") != std::string::npos) return "-aarch64.64k";
  return key.kernel.find("aarch64") != std::string::npos ? "-aarch64" : "";
}

Failure lacks_label(const char* name) {
  return failure(fmt::format("the node has no label {}; is Node Feature Discovery running on it?", name));
}

}  // namespace

std::string kernel_in_name(std::string kernel) {
  for (const std::string_view architecture : {"x86_64_64k", "x86_64", "aarch64_64k", "aarch64"}) {
    for (auto found = kernel.find(architecture); found != std::string::npos; found = kernel.find(architecture))
      kernel.erase(found, architecture.size());
  }
  kernel = in_name(std::move(kernel));
  if (kernel.ends_with('.')) kernel.pop_back();
  return kernel;
}

std::string valid_label_value(std::string value) {
  value.erase(value.begin(), std::find_if(value.begin(), value.end(), is_letter_or_digit));
  value.resize(std::min(value.size(), longest_label_value));
  while (!value.empty() && !is_letter_or_digit(value.back())) value.pop_back();
  return value;
}

std::string account_name(const DriverSpec& spec, const Platform& key) {
  if (spec.from_policy()) return spec.policy_vgpu_manager() ? "nvidia-vgpu-manager" : "nvidia-driver";
  const std::string role = spec.vgpu_host_manager() ? "vgpu-manager" : spec.type + "-driver";
  return valid_name(
      fmt::format("nvidia-{}-{}-{}", role, spec.owner_name, in_name(key.os_tag())).substr(0, longest_object_name));
}

}  // namespace rendering

Result<Platform> pool_key(const DriverSpec& spec, const Platform& node, const RenderContext& context) {
  if (!node.known()) return rendering::lacks_label(node.os_id.empty() ? label::os_id : label::os_version);
  Platform key{node.os_id, node.os_tag().substr(node.os_id.size())};
  if (spec.precompiled) {
    if (node.kernel.empty()) return rendering::lacks_label(label::kernel);
    key.kernel = node.kernel;
    if (spec.from_policy()) key.os_version = node.os_version;  // its DaemonSet's name has the minor version too
  } else if (rendering::pools_by_rhcos(spec, context)) {
    if (node.rhcos.empty()) return rendering::lacks_label(label::rhcos_version);
    key.rhcos = node.rhcos;
  }
  return key;
}

std::string daemon_set_name(const DriverSpec& spec, const Platform& key) {
  if (!spec.from_policy()) return rendering::nvidia_driver_pool_name(spec, key);
  if (!key.kernel.empty()) return rendering::precompiled_policy_name(spec, key) + rendering::architecture_suffix(key);
  const std::string system = rendering::in_name(key.rhcos.empty() ? key.os_tag() : key.rhcos);
  return rendering::valid_name(rendering::policy_base_name(spec) + "-" + system);
}

std::string spare_pool_name(const DriverSpec& spec, const Platform& key) {
  const std::string owner = spec.from_policy() ? "" : spec.owner_uid;
  return rendering::cut_with_hash(daemon_set_name(spec, key), fingerprint(owner + "/" + key.text()));
}

std::string first_pool_name(const DriverSpec& spec, const Platform& key) {
  if (!spec.from_policy() || !key.rhcos.empty()) return "";
  if (key.kernel.empty()) return rendering::policy_base_name(spec);
  return rendering::architecture_suffix(key).empty() ? "" : rendering::precompiled_policy_name(spec, key);
}

std::string pool_label(std::string_view daemon_set) {
  if (daemon_set.size() <= rendering::longest_label_value) return std::string(daemon_set);
  return rendering::cut_with_hash(daemon_set, fingerprint(daemon_set));
}

const char* deploy_label(const DriverSpec& spec) {
  return spec.policy_vgpu_manager() || spec.vgpu_host_manager() ? label::deploy_vgpu_manager : label::deploy_driver;
}

std::string driver_version(const DriverSpec& spec) {
  if (!spec.driver.version.empty()) return spec.driver.version;
  const std::string name = spec.driver.image.substr(spec.driver.image.rfind('/') + 1);
  return name.substr(name.find_first_of(":@") + 1);
}

}  // namespace gpufleet::rules
