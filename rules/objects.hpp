#pragma once

// What the controller keeps of the cluster's objects. Each is immutable and shared between threads.

#include <atomic>
#include <variant>

#include "rules/labels.hpp"

namespace gpufleet::rules {

/// The newest resourceVersion at which a snapshot is known to hold. The informer drops an event that changes no kept
/// field, but advances this, so that a heartbeat does not make the next write conflict. It is no part of equality.
class Version {
 public:
  explicit Version(std::uint64_t value = 0) : value_(value) {}
  Version(const Version& other) : value_(other.get()) {}
  Version& operator=(const Version& other) {
    if (this != &other) value_ = other.get();
    return *this;
  }
  std::uint64_t get() const { return value_; }
  void advance(std::uint64_t value) const { value_ = value; }
  bool operator==(const Version& /*other*/) const { return true; }

 private:
  mutable std::atomic<std::uint64_t> value_;
};

struct Node {
  std::string name;
  std::string uid;
  Version version;
  Labels labels;
  Labels annotations;  // only those of rules/names.hpp, each cut to 4 KiB
  bool unschedulable = false;
  bool ready = false;
  std::string runtime;  // "containerd", "cri-o", ...: containerRuntimeVersion up to its colon
  bool operator==(const Node&) const = default;
};

enum class Phase { pending, running, finished };

/// A driver pod (component nvidia-driver or nvidia-vgpu-manager) or a validator pod of the operator's namespace.
struct Pod {
  enum class Role { driver, validator };
  std::string name;
  std::string uid;
  Role role = Role::driver;
  std::string node;  // where it runs or, if not yet scheduled, the node that its affinity names
  bool scheduled = false;
  std::string daemon_set;  // name and UID of the controlling DaemonSet; empty for an orphan
  std::string daemon_set_uid;
  std::string app;                       // the label that DaemonSets select on
  std::string revision;                  // controller-revision-hash
  std::int64_t template_generation = 0;  // pod-template-generation
  std::string digest;                    // the first non-empty DRIVER_CONFIG_DIGEST, init containers first
  std::string image;                     // of the first container
  bool vgpu_manager = false;             // by its component label
  bool keeps_modules = true;             // false if precompiled, a vGPU manager or under FORCE_REINSTALL
  Phase phase = Phase::pending;
  bool ready = false;  // Running with the Ready condition
  bool deleting = false;
  int restarts = 0;     // the most of any container that is not ready, init containers included
  std::string trouble;  // such a container's waiting reason, if it is an error such as ImagePullBackOff
  bool operator==(const Pod&) const = default;
};

/// Any pod on a node, as far as waiting for it, protecting it or evicting it needs.
struct Workload {
  std::string name;
  std::string namespace_name;
  std::string uid;
  std::string node;
  Labels labels;
  Phase phase = Phase::pending;
  bool ready = false;
  bool deleting = false;
  bool uses_gpu = false;            // nvidia.com/gpu*, nvidia.com/mig-*, or a claim allocated by gpu.nvidia.com
  std::vector<std::string> claims;  // names of its ResourceClaims
  bool mirror = false;
  bool empty_dir = false;
  std::string controller_kind;  // empty if it has no controller; "DaemonSet" only for apps/v1
  std::string controller_name;
  bool daemon_set_missing = false;
  bool operator==(const Workload&) const = default;
};

enum class Kind {
  nvidia_driver,
  cluster_policy,
  rollout_policy,
  daemon_set,
  controller_revision,
  config_map,
  secret,
  service_account,
  role,
  role_binding,
  cluster_role,
  cluster_role_binding,
  security_context_constraints,
  cluster_version,
  proxy,
  image_stream,
};

/// An object of a kind of which a cluster has few.
struct Object {
  Kind kind = Kind::nvidia_driver;
  std::string name;
  std::string uid;
  Version version;
  std::int64_t generation = 0;
  bool deleting = false;
  /// As served, without managedFields, resourceVersion and kubectl's last-applied annotation. A DaemonSet's status
  /// keeps only observedGeneration, a Secret has only its name, and a ConfigMap's values are empty unless it carries
  /// label::support.
  Json body;
  bool operator==(const Object&) const = default;
};

using NodePtr = std::shared_ptr<const Node>;
using PodPtr = std::shared_ptr<const Pod>;
using WorkloadPtr = std::shared_ptr<const Workload>;
using ObjectPtr = std::shared_ptr<const Object>;

/// The latest state of one object. A name that is reused arrives as the old UID gone, then the new one.
struct Update {
  std::variant<NodePtr, PodPtr, ObjectPtr> object;
  bool gone = false;
};

}  // namespace gpufleet::rules
