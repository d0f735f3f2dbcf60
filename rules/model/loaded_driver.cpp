#include "rules/model/loaded_driver.hpp"

#include "rules/model/names.hpp"

namespace gpufleet::rules {

std::optional<LoadedDriver> LoadedDriver::parse(std::string_view stored) {
  const std::size_t at_sign = stored.find('@');
  if (at_sign == std::string_view::npos) return std::nullopt;
  return LoadedDriver{RevisionHash(stored.substr(0, at_sign)), Digest(stored.substr(at_sign + 1))};
}

std::optional<LoadedDriver> loaded_driver(const Node& node, const std::vector<PodPtr>& pods, std::string_view left) {
  const Pod* unready = nullptr;
  for (const PodPtr& pod : pods) {
    if (pod->role != Pod::Role::driver || !pod->scheduled) continue;
    if (!left.empty() && pod->daemon_set == left) continue;
    if (pod->ready) return LoadedDriver{pod->revision_hash, pod->digest};
    unready = pod.get();
  }
  if (auto stored = LoadedDriver::parse(node.annotations.get(annotation::loaded))) return stored;
  // Upstream and release 0.1.0 store no such record, so their upgrade-done has to vouch for a pod that is not ready.
  if (unready == nullptr || node.upgrade_state() != UpgradeState::done) return std::nullopt;
  if (unready->phase != Phase::pending) return LoadedDriver{unready->revision_hash, unready->digest};
  // Both also set it for a pod that has yet to start. If its driver manager fails, some other driver is still loaded.
  return driver_manager_fails(*unready) ? std::optional(LoadedDriver{}) : std::nullopt;
}

}  // namespace gpufleet::rules
