#pragma once

// An NVIDIADriver, or the ClusterPolicy's driver sections, in the one form that all other rules use.

#include <optional>
#include <vector>

#include "base/result.hpp"
#include "rules/driver/policy_images.hpp"
#include "rules/model/cluster_settings.hpp"
#include "rules/model/objects.hpp"
#include "rules/model/upgrade_policy.hpp"

namespace gpufleet::rules {

/// All that decides a driver's pods: see render/spec.hpp.
struct DriverSpec;

struct Driver {
  ObjectPtr source;
  std::string id;  // the NVIDIADriver's name, or cluster_policy_driver
  bool is_default = false;
  StringMap node_selector;
  bool has_node_affinity = false;
  /// Set if the selector is malformed or the name does not fit a label. The driver then takes no new node.
  std::optional<Error> selector_problem;
  Result<UpgradePolicy> policy;
  Result<std::shared_ptr<const DriverSpec>> spec;
  /// The ClusterPolicy's vgpuManager section, for vm-vgpu nodes. Null unless it and sandbox workloads are enabled.
  Result<std::shared_ptr<const DriverSpec>> vgpu_manager;
  std::vector<Error> warnings;        // fields that have no effect; nodeAffinity is not among them
  std::vector<Error> unknown_fields;  // an API server drops these, but a file may hold them
};

/// Whether two states of a driver's object differ in more than their status.
bool differs_in_spec(const Object& a, const Object& b);

// These never fail or throw. A mistake is recorded in the member of Driver that it affects, and the rest is still read.
ClusterSettings read_cluster_settings(const Object& cluster_policy);
Driver read_nvidia_driver(const ObjectPtr& object, const ClusterSettings& settings);
Driver read_cluster_policy_driver(const ObjectPtr& object, const PolicyImages& images = {});

}  // namespace gpufleet::rules
