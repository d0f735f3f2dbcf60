#include "tests/sim/store.hpp"

#include <algorithm>

#include "rules/model/resources.hpp"

namespace gpufleet::sim {

std::string_view view_at(const Json& root, std::initializer_list<std::string_view> path) {
  const Json& value = at(root, path);
  return value.is_string() ? std::string_view(value.get_ref<const std::string&>()) : std::string_view();
}

namespace {

void append_string(std::string& text, const std::string& value) {
  const auto special = [](char byte) { return byte < ' ' || byte == '"' || byte == '\\'; };
  if (std::any_of(value.begin(), value.end(), special)) {
    text += Json(value).dump();
    return;
  }
  ((text += '"') += value) += '"';
}

/// Several times quicker than Json::dump, which decodes every character.
void append_json(std::string& text, const Json& value) {
  if (value.is_string()) return append_string(text, value.get_ref<const std::string&>());
  if (!value.is_structured()) {
    text += value.is_boolean() ? (value.get<bool>() ? "true" : "false") : value.dump();
    return;
  }
  const bool object = value.is_object();
  text += object ? '{' : '[';
  for (auto entry = value.begin(); entry != value.end(); ++entry) {
    if (entry != value.begin()) text += ',';
    if (object) append_string(text, entry.key());
    if (object) text += ':';
    append_json(text, *entry);
  }
  text += object ? '}' : ']';
}

}  // namespace

bool Version::has_labels(const Json& wanted) const {
  for (auto entry = wanted.begin(); entry != wanted.end(); ++entry) {
    if (at(*labels, {entry.key()}) != *entry) return false;
  }
  return true;
}

const std::string& Version::text() const {
  if (serialised.empty()) append_json(serialised, body);
  return serialised;
}

const Version* Table::find(std::string_view name, std::string_view namespace_name) const {
  const auto found = latest.find({namespace_name, name});
  return found == latest.end() || found->second->gone ? nullptr : found->second;
}

const Version* Table::with_uid(std::string_view uid) const {
  const auto found = std::find_if(live.begin(), live.end(), [&](const Version* object) { return object->uid == uid; });
  return found == live.end() ? nullptr : *found;
}

Versions Table::as_of(std::uint64_t number) const {
  Versions objects;
  for (const auto& entry : latest) {
    const Version* object = entry.second;
    while (object != nullptr && object->number > number) object = object->previous;
    if (object != nullptr && !object->gone) objects.push_back(object);
  }
  return objects;
}

std::size_t Table::position_after(std::uint64_t number) const {
  return std::partition_point(log.begin(), log.end(), [&](const Version* change) { return change->number <= number; }) -
         log.begin();
}

Versions versions_since(const Version& latest, std::uint64_t number) {
  Versions versions;
  for (const Version* object = &latest;; object = object->previous) {
    versions.push_back(object == nullptr || object->gone ? nullptr : object);
    if (object == nullptr || object->number <= number) return versions;
  }
}

Store::Store(Run& run)
    : nodes(add(kube::nodes)),
      pods(add(kube::pods)),
      daemon_sets(add(kube::daemon_sets)),
      revisions(add(kube::controller_revisions)),
      drivers(add(rules::nvidia_drivers)),
      cluster_policies(add(rules::cluster_policies)),
      rollout_policies(add(rules::rollout_policies)),
      leases(add({"coordination.k8s.io/v1", "Lease", "leases", true})),
      definitions(add({"apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"})),
      run_(run) {
  for (const kube::Resource& kind : {kube::config_maps, kube::secrets, kube::service_accounts, kube::roles,
                                     kube::role_bindings, kube::cluster_roles, kube::cluster_role_bindings}) {
    add(kind);
  }
  add(kube::events);
  add(kube::namespaces);
}

Table& Store::add(const kube::Resource& type) {
  tables_.push_back({type});
  return tables_.back();
}

Table* Store::table(std::string_view plural) {
  const auto found =
      std::find_if(tables_.begin(), tables_.end(), [&](const Table& table) { return table.type.plural == plural; });
  return found == tables_.end() ? nullptr : &*found;
}

const Version* Store::create(Table& table, Json body) {
  body["apiVersion"] = table.type.api_version;
  body["kind"] = table.type.kind;
  const bool has_generation = body.contains("spec") && &table != &nodes && &table != &pods;
  Json& metadata = body["metadata"];
  metadata["uid"] = fmt::format("u{}", version() + 1);
  metadata["creationTimestamp"] = format_time(run_.wall_now());
  if (has_generation) metadata["generation"] = 1;
  return commit(table, std::move(body), false);
}

const Version* Store::update(const Version* old, Json body) {
  const Json& before = old->body["metadata"];
  Json& metadata = body["metadata"];
  for (const char* key : {"uid", "creationTimestamp", "resourceVersion", "generation"}) {
    if (const auto found = before.find(key); found != before.end()) metadata[key] = *found;
  }
  if (metadata.contains("generation") && at(body, {"spec"}) != at(old->body, {"spec"})) {
    metadata["generation"] = number_at(before, {"generation"}) + 1;
  } else if (metadata == before && at(body, {"status"}) == at(old->body, {"status"}) && body == old->body) {
    return old;
  }
  return commit(*old->table, std::move(body), false);
}

const Version* Store::merge(const Version* old, const Json& patch) {
  Json body = old->body;
  body.merge_patch(patch);
  return update(old, std::move(body));
}

const Version* Store::remove(const Version* old, bool orphan) {
  if (!orphan && (old->node.empty() || old->failed)) return erase(old);
  if (old->deleting) return old;
  Json body = old->body;
  body["metadata"]["deletionTimestamp"] = format_time(run_.wall_now());
  if (orphan) body["metadata"]["finalizers"] = Json::array({"orphan"});
  if (Json& metadata = body["metadata"]; metadata.contains("generation")) {
    metadata["generation"] = number_at(metadata, {"generation"}) + 1;
  }
  return commit(*old->table, std::move(body), false);
}

const Version* Store::erase(const Version* old) {
  return commit(*old->table, old->body, true);
}

namespace {

void read_fields(Version& object) {
  const Json& metadata = at(object.body, {"metadata"});
  object.labels = &at(metadata, {"labels"});
  object.annotations = &at(metadata, {"annotations"});
  object.namespace_name = view_at(metadata, {"namespace"});
  object.name = view_at(metadata, {"name"});
  object.uid = view_at(metadata, {"uid"});
  object.deleting = metadata.contains("deletionTimestamp");
  for (const Json& owner : at(metadata, {"ownerReferences"})) object.owner_uid = view_at(owner, {"uid"});
  object.node = view_at(object.body, {"spec", "nodeName"});
  object.cordoned = flag_at(object.body, {"spec", "unschedulable"});
  object.running = view_at(object.body, {"status", "phase"}) == "Running";
  object.failed = view_at(object.body, {"status", "phase"}) == "Failed";
  for (const Json& condition : at(object.body, {"status", "conditions"})) {
    if (view_at(condition, {"type"}) == "Ready") object.ready = view_at(condition, {"status"}) == "True";
  }
}

}  // namespace

const Version* Store::commit(Table& table, Json body, bool gone) {
  Version& object = versions_.emplace_back();
  object.table = &table;
  object.number = version();
  object.time = run_.now();
  object.gone = gone;
  object.body = std::move(body);
  object.body["metadata"]["resourceVersion"] = std::to_string(object.number);
  read_fields(object);

  object.previous = std::exchange(table.latest[{object.namespace_name, object.name}], &object);
  object.born = object.previous != nullptr && !object.previous->gone ? object.previous->born : object.number;
  const auto place = std::find(table.live.begin(), table.live.end(), object.previous);
  if (gone) {
    table.live.erase(place);
  } else if (place == table.live.end()) {
    table.live.push_back(&object);
  } else {
    *place = &object;
  }
  table.log.push_back(&object);
  run_.absorb(object.name);
  for (const auto& observer : observers) observer(object);
  return &object;
}

}  // namespace gpufleet::sim
