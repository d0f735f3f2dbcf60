#include "rules/model/pool_directory.hpp"

#include "base/check.hpp"

namespace gpufleet::rules {

PoolId PoolDirectory::add(const std::string& name, const std::string& label_value) {
  check(!by_name_.contains(name), "no two pools have the same name");
  if (free_.empty()) {
    free_.push_back(static_cast<PoolId>(entries_.size()));
    entries_.emplace_back();
  }
  const PoolId pool = free_.back();
  free_.pop_back();
  (*this)[pool] = {.name = name, .label = label_value};
  by_name_[name] = by_label_[label_value] = pool;
  return pool;
}

void PoolDirectory::remove(PoolId pool) {
  Entry& entry = (*this)[pool];
  check(named(entry.name) == pool, "only a pool that exists is removed");
  by_name_.erase(entry.name);
  by_label_.erase(entry.label);
  of_cluster_policy_.erase(entry.name);
  entry = {};
  free_.push_back(pool);
}

void PoolDirectory::set_daemon_set(PoolId pool, std::optional<DaemonSetTraits> traits) {
  Entry& entry = (*this)[pool];
  of_cluster_policy_.erase(entry.name);
  if (traits && traits->of_cluster_policy) of_cluster_policy_[entry.name] = pool;
  entry.daemon_set = std::move(traits);
}

std::optional<PoolId> PoolDirectory::named(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<PoolId> PoolDirectory::labelled(const std::string& label_value) const {
  const auto found = by_label_.find(label_value);
  return found != by_label_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace gpufleet::rules
