#include "rules/takeover/plain_name.hpp"

#include "rules/model/gpu_node.hpp"

namespace gpufleet::rules::takeover {

std::string system_name(const Platform& platform, bool with_kernel) {
  return with_kernel && !platform.kernel.empty() ? platform.kernel + "-" + platform.os_tag() : platform.os_tag();
}

PodPtr pod_under_name(const std::vector<PodPtr>& pods, const std::string& daemon_set) {
  const PodPtr pod = driver_pod(pods, daemon_set);
  if (!pod) return nullptr;
  return (pod->daemon_set.empty() ? pod->app : pod->daemon_set) == daemon_set ? pod : nullptr;
}

std::string system_served(const std::vector<PodUnderName>& pods, const std::optional<std::string>& daemon_set_image,
                          bool with_kernel) {
  for (const auto& [pod, platform] : pods) {
    std::string system = system_name(*platform, with_kernel);
    if ((daemon_set_image ? *daemon_set_image : pod->image).ends_with("-" + system)) return system;
  }
  return pods.empty() ? "" : system_name(*pods.front().platform, with_kernel);
}

}  // namespace gpufleet::rules::takeover
