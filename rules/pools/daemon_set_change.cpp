#include "rules/pools/daemon_set_change.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

using Action = DaemonSetWrite::Action;

/// The DaemonSet controller has its own watch of nodes, and deletes the pod of one that it has not yet seen labelled.
constexpr std::chrono::seconds label_settling{10};
/// A node that cannot be labelled must not keep the others from their driver.
constexpr std::chrono::seconds labelling_patience{5};

/// The server fills in defaults, so what it stored is known only afterwards. Until then annotation::applied holds
/// the generation that the write can at most have made, which tells it from a later edit by someone else.
std::string unconfirmed(std::int64_t generation) {
  return fmt::format("generation {}", generation);
}

/// A JSON patch. Its guard is the generation, as the status, and with it the resourceVersion, changes all the time.
class DaemonSetPatch {
 public:
  explicit DaemonSetPatch(const DriverDaemonSet& live) : live_(live) {}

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
    pod_template["spec"]["nodeSelector"] = live_.selector();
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

  DaemonSetWrite finish(Action action) const {
    if (operations_.empty()) return {};
    Json body = {{{"op", "test"}, {"path", "/metadata/uid"}, {"value", live_.object->uid}},
                 {{"op", "test"}, {"path", "/metadata/generation"}, {"value", live_.object->generation}}};
    body.insert(body.end(), operations_.begin(), operations_.end());
    return {action, std::move(body), changes_template_, changes_digest_, rolls_back_};
  }

 private:
  const DriverDaemonSet& live_;
  Json operations_ = Json::array();
  std::set<std::string> created_;
  bool changes_template_ = false;
  bool changes_digest_ = false;
  bool rolls_back_ = false;
};

const Json* template_with(const Revisions& revisions, std::string_view hash) {
  const auto found = std::find_if(revisions.begin(), revisions.end(), [&](const ControllerRevision* revision) {
    return revision->template_hash.text() == hash;
  });
  return found == revisions.end() ? nullptr : &(*found)->pod_template;
}

void copy_metadata(DaemonSetPatch& patch, const Json& wanted) {
  for (const char* map : {"labels", "annotations"}) {
    for (const auto& entry : at(wanted, {"metadata", map}).items()) {
      if (entry.value().is_string() && entry.key() != "app") patch.put_entry(map, entry.key(), entry.value());
    }
  }
}

/// annotation::proven is "TEMPLATE@REVISION": the template to return to from that driver revision, if any.
std::string proven_template(const DriverDaemonSet& live, const std::string& revision = {}) {
  const std::string note = live.annotation(annotation::proven);
  return revision.empty() || note.ends_with("@" + revision) ? note.substr(0, note.find('@')) : "";
}

bool spec_has_changed(const DriverDaemonSet& live, const DesiredDaemonSet& wish) {
  const Json& wanted = at(wish.rendered->daemon_set, {"spec", "template"});
  // What upstream made is kept, unless it is plainly of another spec.
  if (live.annotation(annotation::inputs).empty()) return template_facts(wanted).image != live.facts.image;
  const std::string abandoned = live.annotation(annotation::rolled_back);
  if (!abandoned.empty()) return abandoned != wish.spec_hash.text();
  return live.annotation(annotation::inputs) != wish.rendered->inputs.text() &&
         live.annotation(annotation::rendered) != wish.hash.text();
}

void keep_template(DaemonSetPatch& patch, const DriverDaemonSet& live, const Revisions& revisions,
                   const DesiredDaemonSet& wish) {
  const std::string applied = live.annotation(annotation::applied);
  const std::int64_t generation = live.object->generation;
  const bool just_written = applied == unconfirmed(generation) || applied == unconfirmed(generation + 1);
  if (applied.empty() || just_written) return patch.note(annotation::applied, live.facts.hash.text());
  if (applied != live.facts.hash.text()) {
    const Json* before = template_with(revisions, applied);
    return patch.put_template(before != nullptr ? *before : at(wish.rendered->daemon_set, {"spec", "template"}));
  }
  if (!wish.roll_back || !live.annotation(annotation::rolled_back).empty()) return;
  if (const Json* proven = template_with(revisions, proven_template(live, wish.spec_hash.text()))) {
    patch.roll_back(*proven, wish.spec_hash.text());
  }
}

}  // namespace

std::string_view describe(const DaemonSetWrite& write) {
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

DaemonSetWrite plan_creation(const DesiredDaemonSet& wish) {
  Json body = wish.rendered->daemon_set;
  Json& notes = body["metadata"]["annotations"];
  notes[annotation::inputs] = wish.rendered->inputs.text();
  notes[annotation::rendered] = wish.hash.text();
  notes[annotation::applied] = unconfirmed(1);
  notes[annotation::driver_uid] = wish.driver_uid;
  return {.action = Action::create, .body = std::move(body)};
}

DaemonSetWrite plan_safeguards(const DriverDaemonSet& live) {
  DaemonSetPatch patch(live);
  // A rolling update would restart drivers with no slot.
  if (text_at(live.object->body, {"spec", "updateStrategy", "type"}) != "OnDelete") {
    patch.put("/spec/updateStrategy", {{"type", "OnDelete"}});
  }
  // With this left, upstream would take the DaemonSet for unchanged if it were ever put back in charge.
  patch.note("nvidia.com/last-applied-hash", "");
  return patch.finish(Action::patch);
}

DaemonSetWrite plan_update(const DriverDaemonSet& live, const Revisions& revisions, const DesiredDaemonSet& wish,
                           const std::function<bool()>& every_node_runs_it) {
  const Json& wanted = wish.rendered->daemon_set;
  DaemonSetPatch patch(live);
  // A reference that is gone was removed by --cascade=orphan, so only another driver puts one back.
  if (live.annotation(annotation::driver_uid) != wish.driver_uid) {
    const bool first_sight = live.annotation(annotation::driver_uid).empty();
    if (live.controller_uid != wish.driver_uid && !(first_sight && live.controller_uid.empty())) {
      patch.put("/metadata/ownerReferences", at(wanted, {"metadata", "ownerReferences"}));
    }
    patch.note(annotation::driver_uid, wish.driver_uid);
  }
  const bool changed = spec_has_changed(live, wish);
  if (changed) {
    const std::string proven = every_node_runs_it() ? live.facts.hash.text() : proven_template(live);
    patch.note(annotation::proven, fmt::format("{}@{}", proven, wish.spec_hash.text()));
    patch.note(annotation::rolled_back, "");
    patch.put_template(at(wanted, {"spec", "template"}));
  } else {
    keep_template(patch, live, revisions, wish);
  }
  if (changed || live.annotation(annotation::inputs) != wish.rendered->inputs.text()) {
    patch.note(annotation::inputs, wish.rendered->inputs.text());
    patch.note(annotation::rendered, wish.hash.text());
  }
  copy_metadata(patch, wanted);
  return patch.finish(Action::patch);
}

DaemonSetWrite plan_selector(const DriverDaemonSet& live) {
  DaemonSetPatch patch(live);
  if (!live.selects_on_pool) patch.put("/spec/template/spec/nodeSelector", live.wanted_selector());
  return patch.finish(Action::select_on_pool);
}

std::optional<Duration> wait_after_labelling(const DaemonSetChange& plan) {
  if (plan.write.action == Action::select_on_pool) {
    return plan.nodes_labelled ? std::optional<Duration>(label_settling) : std::nullopt;
  }
  return plan.write.action == Action::create && !plan.nodes_labelled ? Duration(labelling_patience) : Duration{};
}

}  // namespace gpufleet::rules
