#include "reports/manifest.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rules/driver/render/fields.hpp"

namespace gpufleet::reports {
namespace {

constexpr const char* last_applied_annotation = "kubectl.kubernetes.io/last-applied-configuration";
// Later than any real object, so that a new ClusterPolicy is not taken for the oldest.
constexpr const char* not_yet_created = "2200-01-01T00:00:00Z";

Json three_way_merge(const Json& live, const Json& last_applied, const Json& wanted) {
  if (!live.is_object() || !(wanted.is_object() || wanted.is_null())) return wanted;
  Json merged = live;
  if (last_applied.is_object()) {
    for (const auto& item : last_applied.items()) {
      if (!wanted.contains(item.key())) merged.erase(item.key());
    }
  }
  for (const auto& [key, value] : wanted.items()) {
    merged[key] = value.is_null() ? value : three_way_merge(at(live, {key}), at(last_applied, {key}), value);
  }
  return merged;
}

/// Helm and server-side apply remove the fields that their manifest drops, and keep no copy of it on the object.
bool is_replaced_whole(const Json& live) {
  const Json& managers = at(live, {"metadata", "managedFields"});
  return text_at(live, {"metadata", "labels", "app.kubernetes.io/managed-by"}) == "Helm" ||
         std::any_of(managers.begin(), managers.end(),
                     [](const Json& entry) { return at(entry, {"operation"}) == "Apply"; });
}

/// A label that no manifest shows: the deploying tool adds it as it applies, or someone else has set it.
bool outlives_manifest(const Json& live, const std::string& label) {
  if (label == "app.kubernetes.io/managed-by" && at(live, {"metadata", "labels", label}) == "Helm") return true;
  if (label.starts_with("helm.toolkit.fluxcd.io/") || label.starts_with("kustomize.toolkit.fluxcd.io/")) return true;
  const Json& managers = at(live, {"metadata", "managedFields"});
  return std::any_of(managers.begin(), managers.end(), [&](const Json& entry) {
    return text_at(entry, {"manager"}).starts_with("kubectl-") && at(entry, {"operation"}) == "Update" &&
           at(entry, {"fieldsV1", "f:metadata", "f:labels"}).contains("f:" + label);
  });
}

/// Puts back what applying keeps though the manifest lacks it.
void keep_unlisted(const Json& live, const Json& manifest, Json& labels, Json& spec) {
  for (const auto& label : at(live, {"metadata", "labels"}).items()) {
    if ((labels.is_object() || labels.is_null()) && outlives_manifest(live, label.key()))
      labels.emplace(label.key(), label.value());
  }
  // The chart copies the other operands' sections from the live ClusterPolicy, which `helm template` cannot see.
  if (at(manifest, {"metadata", "labels", "app.kubernetes.io/name"}) != "gpufleet" ||
      at(manifest, {"kind"}) != "ClusterPolicy" || !spec.is_object())
    return;
  for (const auto& section : at(live, {"spec"}).items()) {
    const bool of_an_operand = at(rendering::cluster_policy_fields(), {section.key()}) == "any";
    if (of_an_operand && at(spec, {section.key()}).empty()) spec[section.key()] = section.value();
  }
  for (const auto& field : at(live, {"spec", "operator"}).items()) {
    if (at(spec, {"operator"}).is_object()) spec["operator"].emplace(field.key(), field.value());
  }
}

bool is_object_name(std::string_view name) {
  constexpr std::size_t longest_name = 253;
  const auto is_edge = [](char letter) { return letter == '-' || letter == '.'; };
  return name.size() <= longest_name && !is_edge(name.front()) && !is_edge(name.back()) &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string_view::npos;
}

bool has_schema_type(const Json& value, const Json& schema) {
  if (flag_at(schema, {"x-kubernetes-int-or-string"})) return value.is_number_integer() || value.is_string();
  const std::string type = text_at(schema, {"type"});
  if (type == "integer") return value.is_number_integer();
  return type.empty() || type == value.type_name();
}

Result<void> check_value(const Json& value, const Json& schema, const Json& before, const std::string& path) {
  if (!has_schema_type(value, schema)) {
    const std::string type = text_at(schema, {"type"});
    return failure_at(
        path, fmt::format("must be of type {}, not {}{}", type.empty() ? "integer or string" : type, value.type_name(),
                          type == "string" && value.is_primitive() ? "; put it in quotes" : ""));
  }
  if (const Json& choices = at(schema, {"enum"});
      choices.is_array() && std::find(choices.begin(), choices.end(), value) == choices.end()) {
    return failure_at(path, fmt::format("must be one of {}, not {}", to_text(choices), to_text(value)));
  }
  if (const Json& least = at(schema, {"minimum"}); least.is_number() && value.is_number() && value < least) {
    return failure_at(path, fmt::format("must be at least {}", to_text(least)));
  }
  for (const Json& validation : at(schema, {"x-kubernetes-validations"})) {
    if (text_at(validation, {"rule"}) == "self == oldSelf" && !before.is_null() && before != value) {
      return failure_at(path, fmt::format("cannot be changed from {}", to_text(before)));
    }
  }
  return {};
}

Result<void> conform(Json& value, const Json& schema, const Json& before, const std::string& path);

Result<void> conform_fields(Json& object, const Json& schema, const Json& before, const std::string& path) {
  for (auto field = object.begin(); field != object.end();) field = field->is_null() ? object.erase(field) : ++field;
  const Json& properties = at(schema, {"properties"});
  for (const auto& [key, property] : properties.items()) {
    if (property.contains("default") && !object.contains(key)) object[key] = property["default"];
  }
  const bool closed = properties.is_object() && !flag_at(schema, {"x-kubernetes-preserve-unknown-fields"});
  for (const auto& [key, value] : object.items()) {
    const std::string field = fmt::format("{}.{}", path, key);
    if (closed && !properties.contains(key)) return failure_at(field, "unknown field");
    const Json& part = properties.contains(key) ? properties[key] : at(schema, {"additionalProperties"});
    if (auto checked = conform(value, part, at(before, {key}), field); !checked) return checked;
  }
  for (const Json& required : at(schema, {"required"})) {
    const std::string key = text_at(required, {});
    if (!object.contains(key)) return failure_at(fmt::format("{}.{}", path, key), "is required");
  }
  return {};
}

/// Drops nulls, fills in defaults and checks, as the server does. Patterns and CEL rules are left to the readers of
/// each kind, but for the rule that makes a field immutable.
Result<void> conform(Json& value, const Json& schema, const Json& before, const std::string& path) {
  if (auto checked = check_value(value, schema, before, path); !checked) return checked;
  if (value.is_object()) return conform_fields(value, schema, before, path);
  for (std::size_t index = 0; value.is_array() && index < value.size(); ++index) {
    auto checked = conform(value[index], at(schema, {"items"}), Json(), fmt::format("{}[{}]", path, index));
    if (!checked) return checked;
  }
  return {};
}

Result<void> conform_labels(Json& labels) {
  static const Json schema{{"type", "object"}, {"additionalProperties", {{"type", "string"}}}};
  if (labels.is_null()) labels = Json::object();
  return conform(labels, schema, Json(), "metadata.labels");
}

}  // namespace

Result<ObjectPtr> apply_manifest(const kube::Resource& kind, const Json& manifest, const Json& live,
                                 const Json& schema) {
  const std::string name = text_at(manifest, {"metadata", "name"});
  if (name.empty()) return failure_at("metadata.name", "is required");
  if (!is_object_name(name))
    return failure_at("metadata.name", "must be small letters, digits, '-' and '.', and begin and end with no sign");
  const Json last_applied =
      Json::parse(text_at(live, {"metadata", "annotations", last_applied_annotation}), nullptr, false);
  const bool replaced = !last_applied.is_object() && is_replaced_whole(live);
  const auto applied = [&](std::initializer_list<std::string_view> path) {
    if (replaced) return at(manifest, path);
    return three_way_merge(at(live, path), at(last_applied, path), at(manifest, path));
  };

  Json spec = applied({"spec"});
  Json labels = applied({"metadata", "labels"});
  if (spec.is_null()) spec = Json::object();
  if (replaced) keep_unlisted(live, manifest, labels, spec);
  const auto checked = conform_labels(labels).and_then([&] {
    return conform(spec, at(schema, {"properties", "spec"}), at(live, {"spec"}), "spec");
  });
  if (!checked) return failure(checked.error());

  Object object;
  object.kind = kind;
  object.name = name;
  object.uid = live.is_null() ? "planned-" + name : text_at(live, {"metadata", "uid"});
  object.generation = number_at(live, {"metadata", "generation"}) + (spec == at(live, {"spec"}) ? 0 : 1);
  object.body = live.is_null() ? manifest : live;
  if (live.is_null()) {
    object.body.erase("status");
    object.body["metadata"]["creationTimestamp"] = not_yet_created;
  }
  object.body["spec"] = std::move(spec);
  object.body["metadata"]["labels"] = std::move(labels);
  object.body["metadata"]["uid"] = object.uid;
  object.body["metadata"]["generation"] = object.generation;
  return std::make_shared<const Object>(std::move(object));
}

}  // namespace gpufleet::reports
