#include "rules/fleet/fleet_state.hpp"
#include "rules/model/names.hpp"
#include "rules/upgrade/need.hpp"

namespace gpufleet::rules {
namespace {

std::string image_suffix(const Platform& platform, bool with_kernel) {
  return with_kernel && !platform.kernel.empty() ? platform.kernel + "-" + platform.os_tag() : platform.os_tag();
}

}  // namespace

Fleet::State::PoolEntry& Fleet::State::pool_named(const std::string& name) {
  const auto [place, added] = pools.try_emplace(name);
  PoolEntry& pool = place->second;
  if (added) {
    pool.name = name;
    pool.label = pool_label(name);
    pools_by_label[pool.label] = &pool;
    pools_changed = true;
  }
  return pool;
}

/// The system (as in an image's tag) that one of the ClusterPolicy's plain names already stands for, if any.
std::string Fleet::State::first_pool_system(const std::string& name, bool by_kernel) {
  const auto known = pools.find(name);
  const DriverDaemonSet* live = known != pools.end() && known->second.live ? &*known->second.live : nullptr;
  if (live != nullptr && !live->annotation(annotation::platform).empty()) {
    return image_suffix(Platform::from_text(live->annotation(annotation::platform)), by_kernel);
  }
  // Upstream's DaemonSet serves nodes of any system with the image of one, and orphans outlive their DaemonSet.
  std::string first;
  for (const auto& [node_name, node] : nodes) {
    if (!node.facts.node || !node.platform->known()) continue;
    const PodPtr pod = driver_pod(node.facts.pods, name);
    if (!pod || (pod->daemon_set != name && (!pod->daemon_set.empty() || pod->app != name))) continue;
    std::string tag = image_suffix(*node.platform, by_kernel);
    if ((live != nullptr ? live->facts.image : pod->image).ends_with("-" + tag)) return tag;
    if (first.empty()) first = tag;
  }
  return first;
}

std::string Fleet::State::choose_name(const DriverSpec& spec, const Platform& key) {
  std::string own = daemon_set_name(spec, key);
  const std::string plain = first_pool_name(spec, key);
  const auto existing = pools.find(own);
  if (plain.empty() || (existing != pools.end() && existing->second.live) ||
      nodes_by_pool_label.of.contains(pool_label(own)))
    return own;
  std::string& system = first_pool_systems[plain];
  if (system.empty()) system = first_pool_system(plain, !key.kernel.empty());
  if (system.empty()) system = image_suffix(key, true);
  return system == image_suffix(key, true) ? plain : own;
}

Result<Fleet::State::PoolEntry*> Fleet::State::pool_for(DriverEntry& driver, const Platform& platform,
                                                        bool vgpu_manager) {
  const auto [place, added] = driver.pools.try_emplace({&platform, vgpu_manager}, nullptr);
  if (!added) return place->second;
  const auto& spec = vgpu_manager ? driver.driver.vgpu_manager : driver.driver.spec;
  if (!spec) return place->second = failure(spec.error());
  if (!*spec) return place->second;
  const auto key = pool_key(**spec, platform, context);
  if (!key) return place->second = failure(key.error());
  PoolEntry& pool = pool_named(choose_name(**spec, *key));
  if (std::exchange(pool.wished_for, *spec) != *spec || pool.key != *key) pool.wish.reset();
  pool.driver = &driver;
  pool.spec = *spec;
  pool.key = *key;
  pools_changed = true;
  return place->second = &pool;
}

}  // namespace gpufleet::rules
