#pragma once

// An NVIDIADriver, or the ClusterPolicy's driver sections, in the one form that all other rules use.

#include "rules/objects.hpp"
#include "rules/selector.hpp"

namespace gpufleet::rules {

/// A number of nodes, or a percentage of them.
struct Share {
  std::int64_t value = 0;
  bool percent = false;

  static Result<Share> parse(const Json& int_or_percent);
  std::int64_t of(std::int64_t total) const { return percent ? (value * total + 99) / 100 : value; }  // rounds up
  std::string text() const { return std::to_string(value) + (percent ? "%" : ""); }
  bool operator==(const Share&) const = default;
};

struct EvictionPolicy {
  bool force = false;
  bool delete_empty_dir = false;
  Duration timeout = std::chrono::seconds(300);  // zero: no limit
  bool operator==(const EvictionPolicy&) const = default;
};

struct UpgradePolicy {
  bool auto_upgrade = false;
  std::int64_t max_parallel = 1;  // zero: no limit
  Share max_unavailable{25, true};
  std::optional<Selector> wait_for;  // unset if waitForCompletion.podSelector is empty
  Duration wait_timeout{};           // zero: no limit
  EvictionPolicy pod_deletion;
  bool drain_enabled = false;
  EvictionPolicy drain;
  Selector drain_selector;
  bool operator==(const UpgradePolicy&) const = default;
};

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

enum class Mode { nvidia_drivers, cluster_policy, disabled };

/// What the ClusterPolicy says about the cluster as a whole. The defaults are those of a cluster with none.
struct ClusterSettings {
  Mode mode = Mode::nvidia_drivers;
  std::string host_root = "/";  // verbatim, even if empty: it is part of the digest
  bool sandbox_workloads = false;
  bool kata = false;  // sandboxWorkloads.mode
  std::string default_workload = "container";
  bool operator==(const ClusterSettings&) const = default;
};

/// Whether two states of a driver's object differ in more than their status.
bool differs_in_spec(const Object& a, const Object& b);

// None of these fails as a whole or throws: what is wrong is named, with its field, in the part that it spoils.
ClusterSettings read_cluster_settings(const Object& cluster_policy);
Driver read_nvidia_driver(const ObjectPtr& object, const ClusterSettings& settings);
Driver read_cluster_policy_driver(const ObjectPtr& object);

}  // namespace gpufleet::rules
