#pragma once

#include "rules/model/views.hpp"

namespace gpufleet::rules {

TemplateFacts template_facts(const Json& pod_template);

/// A driver DaemonSet as the server has it.
struct DriverDaemonSet {
  explicit DriverDaemonSet(ObjectPtr daemon_set);
  /// Whether the object is a driver DaemonSet of gpufleet's or upstream's.
  static bool is_managed(const Object& daemon_set);

  const Json& pod_template() const;
  const Json& selector() const;
  std::string annotation(const char* key) const;
  /// The spec that it was rolled back from, if any.
  SpecHash abandoned_spec() const;
  /// The selector that it should have.
  Json wanted_selector() const;

  ObjectPtr object;
  TemplateFacts facts;
  std::string controller_uid;
  bool of_cluster_policy = false;
  std::string owner;
  std::string deploy_label;
  std::string app;
  bool selects_on_pool = false;
};

struct ControllerRevision {
  explicit ControllerRevision(const Object& controller_revision);

  std::string daemon_set_uid;
  RevisionHash hash;
  Json pod_template;
  TemplateHash template_hash;
};
using Revisions = std::vector<const ControllerRevision*>;

/// Unset until the DaemonSet controller has acted on the live template.
std::optional<Target> target_of(const DriverDaemonSet& live, const Revisions& revisions);

}  // namespace gpufleet::rules
