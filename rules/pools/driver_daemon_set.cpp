#include "rules/pools/driver_daemon_set.hpp"

#include <charconv>

#include "base/fingerprint.hpp"
#include "rules/driver/render/render.hpp"
#include "rules/model/kept_modules.hpp"
#include "rules/model/metadata.hpp"
#include "rules/model/names.hpp"
#include "rules/pools/scheduling_gate.hpp"

namespace gpufleet::rules {
namespace {

/// The first literal value of a variable, init containers first.
std::string variable_in(const Json& pod_spec, std::string_view name) {
  for (const char* group : {"initContainers", "containers"}) {
    for (const Json& container : at(pod_spec, {group})) {
      for (const Json& variable : at(container, {"env"})) {
        if (text_at(variable, {"name"}) == name && !text_at(variable, {"value"}).empty())
          return text_at(variable, {"value"});
      }
    }
  }
  return "";
}

Json without_bookkeeping(Json pod_template) {
  if (!pod_template.is_object()) return Json::object();
  pod_template.erase("$patch");
  if (at(pod_template, {"metadata"}).is_object()) pod_template["metadata"].erase("creationTimestamp");
  return pod_template;
}

TemplateHash template_hash_of(const Json& pod_template) {
  Json compared = with_scheduling_gate(without_bookkeeping(pod_template), false);
  if (at(compared, {"spec"}).is_object()) compared["spec"].erase("nodeSelector");
  return TemplateHash(fingerprint(to_text(compared)));
}

bool runs_vgpu_manager(const Json& pod_template) {
  const Json& labels = at(pod_template, {"metadata", "labels"});
  return is_vgpu_manager(text_at(labels, {label::component}), text_at(labels, {"app"}));
}

bool has_forced_reinstall(const Json& pod_spec) {
  for (const char* group : {"initContainers", "containers"}) {
    for (const Json& container : at(pod_spec, {group})) {
      for (const Json& variable : at(container, {"env"})) {
        if (forces_reinstall(text_at(variable, {"name"}), text_at(variable, {"value"}),
                             !at(variable, {"valueFrom"}).is_null()))
          return true;
      }
    }
  }
  return false;
}

bool keeps_its_modules(const Json& pod_template) {
  return text_at(pod_template, {"metadata", "labels", "nvidia.com/precompiled"}) != "true" &&
         !runs_vgpu_manager(pod_template) && !has_forced_reinstall(at(pod_template, {"spec"}));
}

TemplateImages images_in(const Json& pod_spec) {
  TemplateImages images{.service_account = text_at(pod_spec, {"serviceAccountName"})};
  for (const char* group : {"initContainers", "containers"}) {
    for (const Json& container : at(pod_spec, {group}))
      images.pull_policies.emplace(text_at(container, {"image"}), text_at(container, {"imagePullPolicy"}));
  }
  for (const Json& secret : at(pod_spec, {"imagePullSecrets"})) images.secrets.push_back(text_at(secret, {"name"}));
  std::string names;
  for (const auto& [image, policy] : images.pull_policies) names.append(image).append(" ");
  images.hash = fingerprint(names);
  return images;
}

const Json& selector_in(const Json& daemon_set) {
  return at(daemon_set, {"spec", "template", "spec", "nodeSelector"});
}

}  // namespace

TemplateFacts template_facts(const Json& pod_template) {
  const Json& spec = at(pod_template, {"spec"});
  const Json& containers = at(spec, {"containers"});
  return {.hash = template_hash_of(pod_template),
          .digest = Digest(variable_in(spec, digest_variable)),
          .image = containers.is_array() && !containers.empty() ? text_at(containers.front(), {"image"}) : "",
          .keeps_modules = keeps_its_modules(pod_template),
          .tolerations = tolerations_in(spec),
          .eviction_label = variable_in(spec, "NODE_LABEL_FOR_GPU_POD_EVICTION"),
          .images = images_in(spec)};
}

DriverDaemonSet::DriverDaemonSet(ObjectPtr daemon_set)
    : object(std::move(daemon_set)),
      facts(template_facts(pod_template())),
      annotations(DaemonSetAnnotations::of(object->body)) {
  uid = object->uid;
  deleting = object->deleting;
  if (const std::string stored = text_at(object->body, {"metadata", "annotations", annotation::platform});
      !stored.empty()) {
    platform = Platform::from_text(stored);
  }
  const Json& controller = controller_of(object->body);
  controller_uid = text_at(controller, {"uid"});
  of_cluster_policy = text_at(controller, {"kind"}) == "ClusterPolicy";
  owner = text_at(controller, {"kind"}) == "NVIDIADriver" ? text_at(controller, {"name"}) : "";
  for (const char* key : {label::owner, label::upstream_owner}) {
    if (owner.empty()) owner = text_at(selector(), {key});
  }
  deploy_label = runs_vgpu_manager(pod_template()) ? label::deploy_vgpu_manager : label::deploy_driver;
  app = text_at(object->body, {"spec", "selector", "matchLabels", "app"});
  Json wanted = wanted_selector();
  has_wanted_selector = selector() == wanted;
  wanted.erase(label::upstream_owner);
  selects_on_pool = has_wanted_selector || selector() == wanted;
  gated = has_scheduling_gate(pod_template());
}

bool DriverDaemonSet::is_managed(const Object& daemon_set) {
  const std::string kind = text_at(controller_of(daemon_set.body), {"kind"});
  const Json& selector = selector_in(daemon_set.body);
  const bool of_a_driver = kind == "NVIDIADriver" || kind == "ClusterPolicy" || selector.contains(label::pool) ||
                           selector.contains(label::upstream_owner);
  const Json& labels = at(daemon_set.body, {"spec", "template", "metadata", "labels"});
  const bool runs_a_driver = is_driver(text_at(labels, {label::component}), text_at(labels, {"app"}));
  return (of_a_driver && runs_a_driver) ||
         !text_at(daemon_set.body, {"metadata", "annotations", annotation::inputs}).empty();
}

const Json& DriverDaemonSet::pod_template() const {
  return at(object->body, {"spec", "template"});
}

const Json& DriverDaemonSet::selector() const {
  return selector_in(object->body);
}

Json DriverDaemonSet::wanted_selector() const {
  Json wanted = {{deploy_label, "true"}, {label::pool, pool_label(object->name)}};
  if (!owner.empty()) wanted.update({{label::owner, owner}, {label::upstream_owner, owner}});
  return wanted;
}

ControllerRevision::ControllerRevision(ObjectPtr controller_revision)
    : object(std::move(controller_revision)),
      daemon_set_uid(text_at(controller_of(object->body), {"uid"})),
      hash(text_at(object->body, {"metadata", "labels", label::revision_hash})),
      number(number_at(object->body, {"revision"})),
      pod_template(without_bookkeeping(at(object->body, {"data", "spec", "template"}))),
      facts(template_facts(pod_template)) {}

std::optional<Target> target_of(const DriverDaemonSet& live, const Revisions& revisions) {
  const Object& object = *live.object;
  if (object.deleting) return std::nullopt;
  Target target{.facts = live.facts};
  bool has_newest = false;
  bool has_gated = false;
  std::int64_t last_own = 0;
  std::int64_t last_other = 0;
  for (const ControllerRevision* revision : revisions) {
    const bool is_own = revision->facts.hash == live.facts.hash;
    std::int64_t& last = is_own ? last_own : last_other;
    last = std::max(last, revision->number);
    if (!is_own) {
      target.outdated.insert(revision->hash);
      target.revisions[revision->hash] = {revision->object, revision->facts};
      continue;
    }
    target.current.insert(revision->hash);
    if (at(revision->pod_template, {"spec", "nodeSelector"}) != live.selector()) continue;
    const bool gated = has_scheduling_gate(revision->pod_template);
    has_newest |= gated == live.gated;
    has_gated |= gated;
  }
  // The watch of DaemonSets is behind that of revisions, so a newer pod would look outdated.
  if (last_other > last_own) return std::nullopt;
  if (!has_newest || number_at(object.body, {"status", "observedGeneration"}) < object.generation) {
    // The gate goes when the rollout is over, which must not make the driver look unready again.
    return has_gated && !live.gated ? std::optional(std::move(target)) : std::nullopt;
  }
  const std::string generation =
      text_at(object.body, {"metadata", "annotations", "deprecated.daemonset.template.generation"});
  std::from_chars(generation.data(), generation.data() + generation.size(), target.template_generation);
  return target;
}

}  // namespace gpufleet::rules
