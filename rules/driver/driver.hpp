#pragma once

// An NVIDIADriver, or the ClusterPolicy's driver sections, in the one form that all other rules use.

#include "rules/model/cluster_settings.hpp"
#include "rules/model/objects.hpp"
#include "rules/model/upgrade_policy.hpp"

namespace gpufleet::rules {

/// All that decides a driver's pods: see rules/render/.
struct DriverSpec;

struct Driver {
  ObjectPtr source;
  std::string id;  // the NVIDIADriver's name, or cluster_policy_driver
  bool is_default = false;
  StringMap node_selector;
  bool has_node_affinity = false;
  /// Set if the selector is malformed or the name does not fit a label. It then takes no new node.
  std::string selector_problem;
  Result<UpgradePolicy> policy;
  Result<std::shared_ptr<const DriverSpec>> spec;
  /// The ClusterPolicy's vgpuManager section, for vm-vgpu nodes. Null unless it and sandbox workloads are enabled.
  Result<std::shared_ptr<const DriverSpec>> vgpu_manager;
  std::vector<std::string> warnings;        // "FIELD: why it has no effect", for all but nodeAffinity
  std::vector<std::string> unknown_fields;  // "FIELD: ...". An API server drops these; a file may hold them.
};

/// Whether two states of a driver's object differ in more than their status.
bool differs_in_spec(const Object& a, const Object& b);

// None of these fails as a whole or throws: what is wrong is named, with its field, in the part that it spoils.
ClusterSettings read_cluster_settings(const Object& cluster_policy);
Driver read_nvidia_driver(const ObjectPtr& object, const ClusterSettings& settings);
Driver read_cluster_policy_driver(const ObjectPtr& object);

}  // namespace gpufleet::rules
