#include "rules/ownership/drivers.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/check.hpp"
#include "rules/driver/render/render.hpp"
#include "rules/rollout/limits.hpp"

namespace gpufleet::rules {
namespace {

void put_or_erase(std::map<std::string, ObjectPtr>& objects, const ObjectPtr& object, bool gone) {
  if (gone) {
    objects.erase(object->name);
  } else {
    objects[object->name] = object;
  }
}

/// Of two of the same age, the first by name.
ObjectPtr oldest_policy(const std::map<std::string, ObjectPtr>& policies) {
  const auto created = [](const Object& object) { return text_at(object.body, {"metadata", "creationTimestamp"}); };
  ObjectPtr oldest;
  for (const auto& [name, policy] : policies) {
    if (!policy->deleting && (!oldest || created(*policy) < created(*oldest))) oldest = policy;
  }
  return oldest;
}

std::string why_held(const DriverInForce& entry, const OwnershipConflict& conflict) {
  if (!conflict.involved.contains(entry.driver.id)) return entry.problem;
  // This goes on every queued node, so it leaves out the conflicting node's name, which may change.
  return fmt::format("waiting for a conflict to end: the status of NVIDIADriver {} has its cause", entry.driver.id);
}

}  // namespace

void Drivers::apply(const ObjectPtr& object, bool gone) {
  if (object->kind == nvidia_drivers) {
    apply_source(driver_objects_, object, gone);
  } else if (object->kind == cluster_policies) {
    apply_source(cluster_policy_objects_, object, gone);
  } else if (object->kind == rules::rollout_policies) {
    put_or_erase(rollout_policy_objects_, object, gone);
    pending_.rollout_policies = true;
  }
}

void Drivers::apply_source(ObjectsByName& objects, const ObjectPtr& object, bool gone) {
  const auto known = objects.find(object->name);
  pending_.in_force |= gone || known == objects.end() || differs_in_spec(*known->second, *object);
  pending_.statuses = true;
  put_or_erase(objects, object, gone);
}

void Drivers::set_ready(const std::string& uid, bool ready) {
  for (std::size_t index = 0; index < in_force_.size(); ++index) {
    if (in_force_[index].driver.source->uid == uid) ready_[index] = ready;
  }
  pending_.statuses = true;
}

Drivers::Changes Drivers::read() {
  Changes changes = std::exchange(pending_, {});
  if (!changes.in_force) return changes;

  cluster_policy_ = oldest_policy(cluster_policy_objects_);
  const ClusterSettings now = cluster_policy_ ? read_cluster_settings(*cluster_policy_) : ClusterSettings{};
  changes.settings = std::exchange(settings_, now) != now;
  read_nvidia_drivers(!changes.settings);

  std::vector<Driver> serving;
  if (settings_.mode == Mode::cluster_policy)
    serving.push_back(read_cluster_policy_driver(cluster_policy_, policy_images_));
  if (settings_.mode == Mode::nvidia_driver) {
    for (const auto& [name, driver] : nvidia_drivers_) serving.push_back(driver);
  }
  replace_in_force(std::move(serving));
  return changes;
}

void Drivers::read_nvidia_drivers(bool same_settings) {
  auto earlier = std::exchange(nvidia_drivers_, {});
  for (const auto& [name, source] : driver_objects_) {
    if (source->deleting) continue;
    // An unchanged driver keeps the same DriverSpec object, by which its pools know not to render again.
    const auto before = earlier.find(name);
    const bool unchanged =
        same_settings && before != earlier.end() && !differs_in_spec(*before->second.source, *source);
    Driver& driver = nvidia_drivers_[name] =
        unchanged ? std::move(before->second) : read_nvidia_driver(source, settings_);
    driver.source = source;
  }
}

/// A driver that stays in force keeps its spec hash, its view and its readiness.
void Drivers::replace_in_force(std::vector<Driver> drivers) {
  const DriversInForce earlier = std::exchange(in_force_, {});
  const auto earlier_views = std::exchange(views_, {});
  const auto earlier_ready = std::exchange(ready_, {});
  for (Driver& driver : drivers) {
    const auto before = find_driver(earlier, driver.id, driver.source->uid);
    in_force_.push_back(put_in_force(std::move(driver), before ? &earlier[*before] : nullptr));
    views_.push_back(before ? earlier_views[*before] : nullptr);
    ready_.push_back(before ? earlier_ready[*before] : std::nullopt);
  }
}

bool Drivers::update_views(const OwnershipConflict& conflict, const std::vector<PoolsOfDriver>& pools) {
  check(pools.size() == in_force_.size(), "the pools know the drivers in force");
  const std::vector<ObjectPtr> policies = rollout_policies();
  bool changed = false;
  for (std::size_t index = 0; index < in_force_.size(); ++index) {
    const Driver& driver = in_force_[index].driver;
    DriverViewPtr& last = views_[index];
    DriverView view{.id = driver.id,
                    .uid = driver.source->uid,
                    .generation = driver.source->generation,
                    .version = driver.spec && *driver.spec ? driver_version(**driver.spec) : "",
                    .spec_hash = in_force_[index].spec_hash,
                    // A policy that cannot be read holds the driver. Until it is mended, the nodes keep their states.
                    .policy = driver.policy.value_or(last ? last->policy : UpgradePolicy{.auto_upgrade = true}),
                    .why_no_upgrades = why_held(in_force_[index], conflict),
                    .limits = rollout_limits(policies, driver.id),
                    .rolled_back = pools[index].rolled_back};
    if (last && *last == view) continue;
    last = std::make_shared<const DriverView>(std::move(view));
    changed = true;
  }
  return changed;
}

ClusterOverview Drivers::overview(const OwnershipConflict& conflict, const GpuNodeCounts& nodes) const {
  ClusterOverview cluster{.mode = settings_.mode, .conflict = conflict.message, .nodes = nodes};
  if (settings_.mode != Mode::nvidia_driver) return cluster;
  for (std::size_t index = 0; index < in_force_.size(); ++index) {
    cluster.awaits_drivers |= !ready_[index].has_value();
    if (ready_[index] == false) cluster.unready_drivers.push_back(in_force_[index].driver.id);
  }
  return cluster;
}

std::vector<DriverFindings> Drivers::findings(const OwnershipConflict& conflict,
                                              const std::vector<PoolsOfDriver>& pools,
                                              const GpuNodeCounts& nodes) const {
  const auto of_serving = [&](const ObjectPtr& source, DriverIndex index) {
    const Driver& driver = in_force_.at(index).driver;
    const auto blame = conflict.involved.find(driver.id);
    return findings_in_force(source, driver,
                             {views_[index], blame != conflict.involved.end() ? blame->second : "", pools.at(index)});
  };
  std::vector<DriverFindings> all;
  for (const auto& [name, source] : cluster_policy_objects_) {
    if (source->deleting) continue;
    if (source->uid != cluster_policy_->uid) {
      all.push_back(findings_of_ignored_policy(source, cluster_policy_->name));
      continue;
    }
    DriverFindings own =
        settings_.mode == Mode::cluster_policy ? of_serving(source, 0) : DriverFindings{.source = source};
    all.push_back(findings_of_cluster_policy(std::move(own), overview(conflict, nodes)));
  }
  for (const auto& [name, driver] : nvidia_drivers_) {
    const ObjectPtr& source = driver_objects_.at(name);  // with its latest status
    const auto index = find_driver(in_force_, name);
    all.push_back(index ? of_serving(source, *index)
                        : findings_of_disabled_driver(source, driver, settings_.mode, cluster_policy_->name));
  }
  return all;
}

std::vector<ObjectPtr> Drivers::rollout_policies() const {
  std::vector<ObjectPtr> policies;
  for (const auto& [name, policy] : rollout_policy_objects_) policies.push_back(policy);
  return policies;
}

}  // namespace gpufleet::rules
