#pragma once

#include "rules/admission/upgrade_budget.hpp"
#include "rules/fleet/fleet.hpp"

namespace gpufleet::reports {

using namespace rules;

/// For a reader that renders no new template, and so need not know the controller's DRIVER_MANAGER_IMAGE.
inline constexpr const char* unknown_manager_image = "k8s-driver-manager:unknown";

/// The controller's picture of a cluster, made by the controller's rules, for a reader that only looks.
/// Every Secret that a driver names is taken to exist, unless it is said to be missing.
class ClusterSnapshot {
 public:
  using Objects = std::map<std::pair<kube::Resource, std::string>, ObjectPtr>;

  ClusterSnapshot(std::string operator_namespace, std::string manager_image,
                  std::set<std::string> missing_secrets = {});

  void apply(const Update& update);
  void resolve();

  const std::string& operator_namespace() const { return namespace_; }
  const Objects& objects() const { return objects_; }
  /// Its runtime is always containerd, so what is rendered with it is good for comparison only.
  RenderContext render_context() const { return {namespace_, manager_image_, "containerd", objects_}; }
  /// Null if there is none.
  ObjectPtr object(const kube::Resource& kind, const std::string& name) const;

  // As of the last call of resolve.
  const Fleet& fleet() const { return fleet_; }
  const std::map<std::string, NodeFacts>& nodes() const { return nodes_; }
  const std::map<std::string, DaemonSetChangePtr>& pools() const { return pools_; }
  /// In name order, NVIDIADrivers first.
  std::vector<DriverFindings> drivers() const;
  /// Each driver's budget, by its id.
  std::map<std::string, UpgradeBudget> budgets() const;

 private:
  void follow_rollbacks(const Object& policy);

  std::string namespace_;
  std::string manager_image_;
  std::set<std::string> missing_secrets_;
  Fleet fleet_;
  Objects objects_;
  std::map<std::string, NodeFacts> nodes_;
  std::map<std::string, DriverFindings> drivers_;  // by UID
  std::map<std::string, DaemonSetChangePtr> pools_;
};

/// The Secrets that an NVIDIADriver or ClusterPolicy needs in the operator's namespace.
std::set<std::string> secrets_named_by(const ObjectPtr& object);

/// The driver that a node is with now, and the one that it is to be with; empty for none.
std::string present_owner(const NodeFacts& facts);
std::string wanted_owner(const NodeFacts& facts);

/// What keeps a node from being up to date and in service, for people. Empty if nothing does, or it only needs a slot
/// and the controller has not said why it has none.
std::string waiting_for(const NodeFacts& facts, WallTime now);

/// Whether a failed node is about to try again: its template has changed, or a person has asked.
bool will_retry(const NodeFacts& facts);

}  // namespace gpufleet::reports
