#pragma once

#include "rules/admission/upgrade_budget.hpp"
#include "rules/fleet/fleet.hpp"

namespace gpufleet::reports {

/// For a reader that renders no new template, and so need not know the controller's DRIVER_MANAGER_IMAGE.
inline constexpr const char* unknown_manager_image = "k8s-driver-manager:unknown";

/// The controller's picture of a cluster, made by the controller's rules, for a reader that only looks.
/// Every Secret that a driver names is taken to exist, unless it is said to be missing.
class ClusterSnapshot {
 public:
  using Objects = std::map<std::pair<kube::Resource, std::string>, rules::ObjectPtr>;

  ClusterSnapshot(std::string operator_namespace, std::string manager_image,
                  std::set<std::string> missing_secrets = {});

  /// These win over the images that the DaemonSets record as the controller's.
  void set_policy_images(rules::PolicyImages images);
  void apply(const rules::Update& update);
  void resolve();

  const std::string& operator_namespace() const { return namespace_; }
  rules::PolicyImages policy_images() const;
  const Objects& objects() const { return objects_; }
  /// Its runtime is always containerd, so what is rendered with it is good for comparison only.
  rules::RenderContext render_context() const { return {namespace_, manager_image_, "containerd", objects_}; }
  /// Null if there is none.
  rules::ObjectPtr object(const kube::Resource& kind, const std::string& name) const;

  // As of the last call of resolve.
  const rules::Fleet& fleet() const { return fleet_; }
  const std::map<std::string, rules::NodeFacts>& nodes() const { return nodes_; }
  const std::map<std::string, rules::DaemonSetChangePtr>& pools() const { return pools_; }
  /// In name order, NVIDIADrivers first.
  std::vector<rules::DriverFindings> drivers() const;
  /// Each driver's budget, by its id.
  std::map<std::string, rules::UpgradeBudget> budgets() const;

 private:
  void follow_rollbacks(const rules::Object& policy);
  void follow_images(const rules::Object& daemon_set);

  std::string namespace_;
  std::string manager_image_;
  std::set<std::string> missing_secrets_;
  rules::PolicyImages given_images_;
  rules::PolicyImages recorded_images_;
  rules::Fleet fleet_;
  Objects objects_;
  std::map<std::string, rules::NodeFacts> nodes_;
  std::map<std::string, rules::DriverFindings> drivers_;  // by UID
  std::map<std::string, rules::DaemonSetChangePtr> pools_;
};

/// The controller's variables from which a ClusterPolicy takes an image. None for another object.
std::set<std::string> image_variables_of(const rules::ObjectPtr& object);

/// The Secrets that an NVIDIADriver or ClusterPolicy needs in the operator's namespace.
std::set<std::string> secrets_named_by(const rules::ObjectPtr& object);

}  // namespace gpufleet::reports
