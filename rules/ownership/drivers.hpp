#pragma once

#include "rules/driver/findings.hpp"
#include "rules/driver/in_force.hpp"
#include "rules/ownership/claims.hpp"

namespace gpufleet::rules {

/// The cluster's NVIDIADrivers, ClusterPolicies and RolloutPolicies: the mode, the drivers in force and their views.
class Drivers {
 public:
  /// What has changed since the last `read`.
  struct Changes {
    bool in_force = false;  // the list is new, so every DriverIndex is void
    bool settings = false;
    bool statuses = false;  // only the findings depend on those
    bool rollout_policies = false;
  };

  /// Objects of other kinds are ignored.
  void apply(const ObjectPtr& object, bool gone);
  /// Makes the next `read` give a new list even if no spec has changed.
  void read_again() { pending_.in_force = true; }
  void set_policy_images(PolicyImages images) {
    pending_.in_force |= images != policy_images_;
    policy_images_ = std::move(images);
  }
  void set_ready(const std::string& uid, bool ready);
  Changes read();

  // As of the last `read`. `pools` has an entry for each driver in force.
  const ClusterSettings& settings() const { return settings_; }
  const DriversInForce& in_force() const { return in_force_; }
  /// Empty if there is none.
  std::string cluster_policy_uid() const { return cluster_policy_ ? cluster_policy_->uid : ""; }
  /// Returns whether any view changed.
  bool update_views(const OwnershipConflict& conflict, const std::vector<PoolsOfDriver>& pools);
  const std::vector<DriverViewPtr>& views() const { return views_; }
  /// For every NVIDIADriver and ClusterPolicy that is not being deleted.
  std::vector<DriverFindings> findings(const OwnershipConflict& conflict, const std::vector<PoolsOfDriver>& pools,
                                       const GpuNodeCounts& nodes) const;

  std::vector<ObjectPtr> rollout_policies() const;

 private:
  using ObjectsByName = std::map<std::string, ObjectPtr>;

  void apply_source(ObjectsByName& objects, const ObjectPtr& object, bool gone);
  void read_nvidia_drivers(bool same_settings);
  void replace_in_force(std::vector<Driver> drivers);
  ClusterOverview overview(const OwnershipConflict& conflict, const GpuNodeCounts& nodes) const;

  ObjectsByName driver_objects_;
  ObjectsByName cluster_policy_objects_;
  ObjectsByName rollout_policy_objects_;
  PolicyImages policy_images_;
  Changes pending_{.in_force = true};

  ObjectPtr cluster_policy_;  // the one in force
  ClusterSettings settings_;
  std::map<std::string, Driver> nvidia_drivers_;  // in force or not
  DriversInForce in_force_;
  // One for each of those.
  std::vector<DriverViewPtr> views_;
  std::vector<std::optional<bool>> ready_;
};

}  // namespace gpufleet::rules
