#pragma once

// From a driver and a platform to the objects of one pool. Both modes use this one renderer.

#include <set>

#include "rules/driver/driver.hpp"
#include "rules/model/platform.hpp"

namespace gpufleet::rules {

/// What rendering needs to know beside the driver's spec.
struct RenderContext {
  std::string operator_namespace;
  std::string manager_image;  // DRIVER_MANAGER_IMAGE
  std::string runtime;        // of the GPU nodes: "containerd" if any runs it, else "cri-o" or "docker"
  /// ConfigMaps and Secrets of the operator's namespace, and OpenShift's ClusterVersion, Proxy and ImageStream.
  std::map<std::pair<kube::Resource, std::string>, ObjectPtr> objects;
  /// Added to the error about a ConfigMap or Secret that is not among them.
  std::string missing_object_hint;
};

/// The key of the pool that serves a node. It fails if the node lacks a feature label that the spec needs.
/// Given a key that it returned, it returns that key again.
Result<Platform> pool_key(const DriverSpec& spec, const Platform& node, const RenderContext& context);

/// The name of a pool's DaemonSet. It is always valid, but leaves out parts of the key, so two pools may ask for it.
std::string daemon_set_name(const DriverSpec& spec, const Platform& key);

/// For a pool whose name another has taken. It ends in a hash of the whole key.
std::string spare_pool_name(const DriverSpec& spec, const Platform& key);

/// Upstream's name for a ClusterPolicy's DaemonSet, where several of our pools would share it. The first of them takes
/// it instead of daemon_set_name. That is "nvidia-driver-daemonset" for a plain pool, and the name without the
/// architecture for a precompiled aarch64 one. It is empty for every other pool.
std::string first_pool_name(const DriverSpec& spec, const Platform& key);

/// label::deploy_driver or label::deploy_vgpu_manager.
const char* deploy_label(const DriverSpec& spec);

/// The driver version, for people.
std::string driver_version(const DriverSpec& spec);

/// Changes exactly when the user edits a field that reaches the pods. Stored: it must not change between releases.
std::string spec_fingerprint(const DriverSpec& spec);

/// The value of label::pool for a DaemonSet: its name, shortened with a hash if that is too long for a label.
std::string pool_label(std::string_view daemon_set);

struct Rendered {
  /// Complete, with its owner reference, annotation::platform and the node selector of deploy label, label::pool
  /// and, for an NVIDIADriver, both owner labels. It selects `app`, whose value is pool_label(name).
  Json daemon_set;
  /// The other objects that the pods need, labelled with label::support. Pools that share one render it alike.
  Manifests managed_objects;
  /// Fingerprint of the spec, key and referenced cluster state. It leaves out DRIVER_MANAGER_IMAGE and all that only
  /// a new release of gpufleet changes, so that an update restarts no driver.
  InputsHash inputs;
  /// What `inputs` was under earlier versions of OpenShift. An update of the control plane alone changes no template.
  std::set<InputsHash> inputs_before_openshift_updates;
};

Result<Rendered> render(const DriverSpec& spec, const Platform& key, const std::string& name,
                        const RenderContext& context);

/// Whether one node or pool can use OpenShift's Driver Toolkit, and if not, why.
struct DriverToolkitFacts {
  bool openshift = false;
  bool wanted = false;
  bool image_stream_missing = false;  // this and those below are set only if it is wanted
  bool rhcos_tags_missing = false;
  bool nfd_too_old = false;          // the node has no RHCOS version label
  bool image_stream_broken = false;  // a tag has no name
  bool operator==(const DriverToolkitFacts&) const = default;
};

DriverToolkitFacts dtk_facts(const DriverSpec& spec, const Platform& node_or_key, const RenderContext& context);

}  // namespace gpufleet::rules
