#pragma once

#include "rules/views.hpp"

namespace gpufleet::rules {

TemplateFacts template_facts(const Json& pod_template);

/// A driver DaemonSet as the server has it.
struct LiveSet {
  explicit LiveSet(ObjectPtr daemon_set);
  /// Whether the object is a driver DaemonSet of gpufleet's or upstream's.
  static bool is_managed(const Object& daemon_set);

  const Json& pod_template() const;
  const Json& selector() const;
  std::string note(const char* annotation) const;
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

struct Revision {
  explicit Revision(const Object& controller_revision);

  std::string daemon_set_uid;
  std::string hash;
  Json pod_template;
  std::string identity;
};
using Revisions = std::vector<const Revision*>;

/// Unset until the DaemonSet controller has acted on the live template.
std::optional<Target> target_of(const LiveSet& live, const Revisions& revisions);

}  // namespace gpufleet::rules
