#include "rules/pool_plan.hpp"

#include <fmt/format.h>

#include <charconv>

#include "rules/names.hpp"

namespace gpufleet::rules {
namespace {

using Action = PoolWrite::Action;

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

std::string identity_of(const Json& pod_template) {
  Json compared = without_bookkeeping(pod_template);
  if (at(compared, {"spec"}).is_object()) compared["spec"].erase("nodeSelector");
  return fingerprint(to_text(compared));
}

bool runs_vgpu_manager(const Json& pod_template) {
  const Json& labels = at(pod_template, {"metadata", "labels"});
  return is_vgpu_manager(text_at(labels, {label::component}), text_at(labels, {"app"}));
}

const Json& controller_of(const Json& object) {
  static const Json none;
  for (const Json& reference : at(object, {"metadata", "ownerReferences"})) {
    if (flag_at(reference, {"controller"})) return reference;
  }
  return none;
}

const Json& selector_in(const Json& daemon_set) {
  return at(daemon_set, {"spec", "template", "spec", "nodeSelector"});
}

/// The server fills in defaults, so what it stored is known only afterwards. Until then annotation::applied holds
/// the generation that the write can at most have made, which tells it from a later edit by someone else.
std::string unconfirmed(std::int64_t generation) {
  return fmt::format("generation {}", generation);
}

/// A JSON patch. Its guard is the generation, as the status, and with it the resourceVersion, changes all the time.
class SetPatch {
 public:
  explicit SetPatch(const LiveSet& live) : live_(live) {}

  void put(const std::string& path, const Json& value) {
    operations_.push_back({{"op", "add"}, {"path", path}, {"value", value}});
  }
  /// An empty value removes the key.
  void put_entry(const char* map, const std::string& key, const std::string& value) {
    const Json& stored = at(live_.object->body, {"metadata", map});
    if (text_at(stored, {key}) == value) return;
    const auto parent = Json::json_pointer("/metadata") / map;
    if (!stored.is_object() && created_.insert(map).second) put(parent.to_string(), Json::object());
    if (value.empty()) {
      operations_.push_back({{"op", "remove"}, {"path", (parent / key).to_string()}});
    } else {
      put((parent / key).to_string(), value);
    }
  }
  void note(const std::string& key, const std::string& value) { put_entry("annotations", key, value); }
  void put_template(Json pod_template) {
    // The selector is replaced apart, when the nodes are ready for it, and the pods' `app` label cannot change.
    pod_template["spec"]["nodeSelector"] = selector_in(live_.object->body);
    pod_template["metadata"]["labels"]["app"] = live_.app;
    changes_template_ = true;
    changes_digest_ = template_facts(pod_template).digest != live_.facts.digest;
    put("/spec/template", pod_template);
    note(annotation::applied, unconfirmed(live_.object->generation + 1));
  }
  void roll_back(const Json& pod_template, const std::string& abandoned_revision) {
    put_template(pod_template);
    note(annotation::rolled_back, abandoned_revision);
    rolls_back_ = true;
  }

  PoolWrite finish(Action action) const {
    if (operations_.empty()) return {};
    Json body = {{{"op", "test"}, {"path", "/metadata/uid"}, {"value", live_.object->uid}},
                 {{"op", "test"}, {"path", "/metadata/generation"}, {"value", live_.object->generation}}};
    body.insert(body.end(), operations_.begin(), operations_.end());
    return {action, std::move(body), changes_template_, changes_digest_, rolls_back_};
  }

 private:
  const LiveSet& live_;
  Json operations_ = Json::array();
  std::set<std::string> created_;
  bool changes_template_ = false;
  bool changes_digest_ = false;
  bool rolls_back_ = false;
};

const Json* template_with(const Revisions& revisions, std::string_view identity) {
  const auto found = std::find_if(revisions.begin(), revisions.end(),
                                  [&](const Revision* revision) { return revision->identity == identity; });
  return found == revisions.end() ? nullptr : &(*found)->pod_template;
}

void copy_metadata(SetPatch& patch, const Json& wanted) {
  for (const char* map : {"labels", "annotations"}) {
    for (const auto& entry : at(wanted, {"metadata", map}).items()) {
      if (entry.value().is_string() && entry.key() != "app") patch.put_entry(map, entry.key(), entry.value());
    }
  }
}

/// annotation::proven is "TEMPLATE@REVISION": the template to return to from that driver revision.
std::string proven_template(const LiveSet& live, const std::string& revision = {}) {
  const std::string note = live.note(annotation::proven);
  return revision.empty() || note.ends_with("@" + revision) ? note.substr(0, note.find('@')) : "";
}

bool spec_has_changed(const LiveSet& live, const PoolWish& wish) {
  const Json& wanted = at(wish.rendered->daemon_set, {"spec", "template"});
  // What upstream made is kept, unless it is plainly of another spec.
  if (live.note(annotation::inputs).empty()) return template_facts(wanted).image != live.facts.image;
  const std::string abandoned = live.note(annotation::rolled_back);
  if (!abandoned.empty()) return abandoned != wish.revision;
  return live.note(annotation::inputs) != wish.rendered->inputs && live.note(annotation::rendered) != wish.identity;
}

void keep_template(SetPatch& patch, const LiveSet& live, const Revisions& revisions, const PoolWish& wish) {
  const std::string applied = live.note(annotation::applied);
  const std::int64_t generation = live.object->generation;
  const bool just_written = applied == unconfirmed(generation) || applied == unconfirmed(generation + 1);
  if (applied.empty() || just_written) return patch.note(annotation::applied, live.facts.identity);
  if (applied != live.facts.identity) {
    const Json* before = template_with(revisions, applied);
    return patch.put_template(before != nullptr ? *before : at(wish.rendered->daemon_set, {"spec", "template"}));
  }
  if (!wish.roll_back || !live.note(annotation::rolled_back).empty()) return;
  if (const Json* proven = template_with(revisions, proven_template(live, wish.revision))) {
    patch.roll_back(*proven, wish.revision);
  }
}

}  // namespace

TemplateFacts template_facts(const Json& pod_template) {
  const Json& spec = at(pod_template, {"spec"});
  const Json& labels = at(pod_template, {"metadata", "labels"});
  const Json& containers = at(spec, {"containers"});
  return {.identity = identity_of(pod_template),
          .digest = variable_in(spec, digest_variable),
          .image = containers.is_array() && !containers.empty() ? text_at(containers.front(), {"image"}) : "",
          .keeps_modules = text_at(labels, {"nvidia.com/precompiled"}) != "true" && !runs_vgpu_manager(pod_template) &&
                           !is_switched_on(variable_in(spec, "FORCE_REINSTALL"))};
}

LiveSet::LiveSet(ObjectPtr daemon_set) : object(std::move(daemon_set)), facts(template_facts(pod_template())) {
  const Json& controller = controller_of(object->body);
  const Json& selector = selector_in(object->body);
  controller_uid = text_at(controller, {"uid"});
  of_cluster_policy = text_at(controller, {"kind"}) == "ClusterPolicy";
  owner = text_at(controller, {"kind"}) == "NVIDIADriver" ? text_at(controller, {"name"}) : "";
  for (const char* key : {label::owner, label::upstream_owner}) {
    if (owner.empty()) owner = text_at(selector, {key});
  }
  deploy_label = runs_vgpu_manager(pod_template()) ? label::deploy_vgpu_manager : label::deploy_driver;
  app = text_at(object->body, {"spec", "selector", "matchLabels", "app"});
  selects_on_pool = selector == wanted_selector();
}

bool LiveSet::is_managed(const Object& daemon_set) {
  const std::string kind = text_at(controller_of(daemon_set.body), {"kind"});
  const Json& selector = selector_in(daemon_set.body);
  const bool of_a_driver = kind == "NVIDIADriver" || kind == "ClusterPolicy" || selector.contains(label::pool) ||
                           selector.contains(label::upstream_owner);
  const Json& labels = at(daemon_set.body, {"spec", "template", "metadata", "labels"});
  const bool runs_a_driver = is_driver(text_at(labels, {label::component}), text_at(labels, {"app"}));
  return (of_a_driver && runs_a_driver) ||
         !text_at(daemon_set.body, {"metadata", "annotations", annotation::inputs}).empty();
}

const Json& LiveSet::pod_template() const {
  return at(object->body, {"spec", "template"});
}

std::string LiveSet::note(const char* annotation) const {
  return text_at(object->body, {"metadata", "annotations", annotation});
}

Json LiveSet::wanted_selector() const {
  Json selector = {{deploy_label, "true"}, {label::pool, pool_label(object->name)}};
  if (!owner.empty()) selector[label::owner] = owner;
  return selector;
}

Revision::Revision(const Object& controller_revision)
    : daemon_set_uid(text_at(controller_of(controller_revision.body), {"uid"})),
      hash(text_at(controller_revision.body, {"metadata", "labels", label::revision_hash})),
      pod_template(without_bookkeeping(at(controller_revision.body, {"data", "spec", "template"}))),
      identity(identity_of(pod_template)) {}

std::optional<Target> target_of(const LiveSet& live, const Revisions& revisions) {
  const Object& object = *live.object;
  if (object.deleting || number_at(object.body, {"status", "observedGeneration"}) < object.generation)
    return std::nullopt;
  Target target{.facts = live.facts};
  bool has_newest = false;
  for (const Revision* revision : revisions) {
    const bool same = revision->identity == live.facts.identity;
    (same ? target.current : target.outdated).insert(revision->hash);
    has_newest =
        has_newest || (same && at(revision->pod_template, {"spec", "nodeSelector"}) == selector_in(object.body));
  }
  if (!has_newest) return std::nullopt;
  const std::string generation = live.note("deprecated.daemonset.template.generation");
  std::from_chars(generation.data(), generation.data() + generation.size(), target.template_generation);
  return target;
}

std::string_view describe(const PoolWrite& write) {
  if (write.rolls_back) return "rolled back to the last template that every node ran";
  if (write.changes_template) return write.changes_digest ? "new template, new digest" : "new template, same digest";
  switch (write.action) {
    case Action::create:
      return "created";
    case Action::select_on_pool:
      return "node selector replaced";
    case Action::orphan:
      return "deleted, leaving its pods running";
    case Action::remove:
      return "deleted, as no node needs it";
    default:
      return "";
  }
}

PoolWrite plan_creation(const PoolWish& wish) {
  Json body = wish.rendered->daemon_set;
  Json& notes = body["metadata"]["annotations"];
  notes[annotation::inputs] = wish.rendered->inputs;
  notes[annotation::rendered] = wish.identity;
  notes[annotation::applied] = unconfirmed(1);
  notes[annotation::driver_uid] = wish.driver_uid;
  return {.action = Action::create, .body = std::move(body)};
}

PoolWrite plan_safeguards(const LiveSet& live) {
  SetPatch patch(live);
  // A rolling update would restart drivers with no slot.
  if (text_at(live.object->body, {"spec", "updateStrategy", "type"}) != "OnDelete") {
    patch.put("/spec/updateStrategy", {{"type", "OnDelete"}});
  }
  // With this left, upstream would take the DaemonSet for unchanged if it were ever put back in charge.
  patch.note("nvidia.com/last-applied-hash", "");
  return patch.finish(Action::patch);
}

PoolWrite plan_update(const LiveSet& live, const Revisions& revisions, const PoolWish& wish,
                      const std::function<bool()>& every_node_runs_it) {
  const Json& wanted = wish.rendered->daemon_set;
  SetPatch patch(live);
  // A reference that is gone was removed by --cascade=orphan, so only another driver puts one back.
  if (live.note(annotation::driver_uid) != wish.driver_uid) {
    const bool first_sight = live.note(annotation::driver_uid).empty();
    if (live.controller_uid != wish.driver_uid && !(first_sight && live.controller_uid.empty())) {
      patch.put("/metadata/ownerReferences", at(wanted, {"metadata", "ownerReferences"}));
    }
    patch.note(annotation::driver_uid, wish.driver_uid);
  }
  const bool changed = spec_has_changed(live, wish);
  if (changed) {
    const std::string earlier = proven_template(live);
    const bool proven = earlier.empty() || every_node_runs_it();
    patch.note(annotation::proven, fmt::format("{}@{}", proven ? live.facts.identity : earlier, wish.revision));
    patch.note(annotation::rolled_back, "");
    patch.put_template(at(wanted, {"spec", "template"}));
  } else {
    keep_template(patch, live, revisions, wish);
  }
  if (changed || live.note(annotation::inputs) != wish.rendered->inputs) {
    patch.note(annotation::inputs, wish.rendered->inputs);
    patch.note(annotation::rendered, wish.identity);
  }
  copy_metadata(patch, wanted);
  return patch.finish(Action::patch);
}

PoolWrite plan_selector(const LiveSet& live) {
  SetPatch patch(live);
  if (!live.selects_on_pool) patch.put("/spec/template/spec/nodeSelector", live.wanted_selector());
  return patch.finish(Action::select_on_pool);
}

}  // namespace gpufleet::rules
