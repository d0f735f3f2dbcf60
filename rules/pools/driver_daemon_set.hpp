#pragma once

#include "rules/model/pool_directory.hpp"
#include "rules/model/views.hpp"
#include "rules/pools/annotations.hpp"

namespace gpufleet::rules {

TemplateFacts template_facts(const Json& pod_template);

/// A driver DaemonSet as the server has it.
struct DriverDaemonSet : DaemonSetTraits {
  explicit DriverDaemonSet(ObjectPtr daemon_set);
  /// Whether the object is a driver DaemonSet of gpufleet's or upstream's.
  static bool is_managed(const Object& daemon_set);

  const Json& pod_template() const;
  const Json& selector() const;
  /// The node selector that it should have.
  Json wanted_selector() const;

  ObjectPtr object;
  TemplateFacts facts;
  DaemonSetAnnotations annotations;
  std::string app;  // the label by which it selects its pods
  bool gated = false;
};

struct ControllerRevision {
  explicit ControllerRevision(ObjectPtr controller_revision);

  ObjectPtr object;
  std::string daemon_set_uid;
  RevisionHash hash;
  std::int64_t number;  // the DaemonSet controller gives the live template the highest
  Json pod_template;
  TemplateFacts facts;
};
using Revisions = std::vector<const ControllerRevision*>;  // of one DaemonSet

/// Unset until the DaemonSet controller has acted on the live template.
std::optional<Target> target_of(const DriverDaemonSet& live, const Revisions& revisions);

}  // namespace gpufleet::rules
