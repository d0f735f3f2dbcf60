#pragma once

#include "actors/protocol.hpp"
#include "rules/model/event.hpp"

namespace gpufleet::actors {

/// What all actors of one term as leader share. Every part may be used from any thread.
struct Context {
  caf::actor_system& system;
  kube::Transport& transport;  // for time and timers; requests go through the gateway
  metrics::Metrics& metrics;
  std::string operator_namespace;
  std::string manager_image;
  std::shared_ptr<kube::Gateway> gateway;
  std::shared_ptr<informers::WorkloadReader> workloads;

  /// Records a Kubernetes Event about a cluster-scoped object, with one attempt.
  void emit(const rules::EventSubject& subject, const rules::Event& event) const;
};
using ContextPtr = std::shared_ptr<const Context>;

OwnershipActor spawn_ownership(const ContextPtr& context, const SupportActor& support);
SupportActor spawn_support(const ContextPtr& context);
RolloutActor spawn_rollout(const ContextPtr& context, const OwnershipActor& ownership);
UpgradeActor spawn_upgrade(const ContextPtr& context, const RolloutActor& rollout);
DriverActor spawn_driver(const ContextPtr& context, const OwnershipActor& ownership);
DaemonSetActor spawn_daemon_set(const ContextPtr& context, const OwnershipActor& ownership,
                                const SupportActor& support);
NodeActor spawn_node(const ContextPtr& context);

}  // namespace gpufleet::actors
