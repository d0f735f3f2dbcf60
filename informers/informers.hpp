#pragma once

#include "kube/http/transport.hpp"
#include "metrics/metrics.hpp"
#include "rules/model/objects.hpp"

namespace gpufleet::informers {

class PodProgress;

/// All are called on the transport's thread.
struct Sink {
  /// Only real changes. A list or relist arrives whole, in one call. Nodes, driver and validator pods, and objects of
  /// every Kind: namespaced ones from the operator's namespace, and RBAC, ServiceAccounts and SCCs only if they
  /// carry label::support. OpenShift's are its ClusterVersion "version", Proxy "cluster" and ImageStream
  /// "openshift/driver-toolkit", on clusters that have them. A relist also repeats each node and object that was
  /// written in the gap and looks as before, since it may have changed and changed back.
  std::function<void(std::vector<rules::Update>)> updates;
  /// True first when every list is complete and watched. False while any watch is down, or may be behind.
  std::function<void(bool fresh)> freshness;
};

/// Lists and watches all that the controller needs. A kind whose CRD is absent counts as empty until it appears.
/// Any thread may create and destroy it; destruction takes effect on the transport's thread.
class Informers {
 public:
  Informers(kube::Transport& transport, metrics::Metrics& metrics, std::string operator_namespace, Sink sink);
  ~Informers();
  Informers(const Informers&) = delete;
  Informers& operator=(const Informers&) = delete;

  /// The newest resourceVersion that the pod watch has seen. Any thread may ask.
  std::uint64_t pod_version() const;
  std::shared_ptr<PodProgress> pod_progress() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Decoders for one object as served, such as the answer to a write. Any thread may call them.
Result<rules::NodePtr> decode_node(std::string_view json);
/// Null for a pod that is neither a driver nor a validator.
Result<rules::PodPtr> decode_pod(std::string_view json);
/// Its claims and DaemonSet are not looked up.
Result<rules::Workload> decode_workload(std::string_view json);
Result<rules::ObjectPtr> decode_object(const kube::Resource& kind, std::string_view json);

}  // namespace gpufleet::informers
