#include "informers/decode.hpp"

#include "base/fingerprint.hpp"
#include "base/text.hpp"
#include "informers/framing.hpp"
#include "informers/informers.hpp"
#include "informers/json_view.hpp"
#include "informers/shared_labels.hpp"
#include "kube/model/resource.hpp"
#include "rules/model/names.hpp"
#include "rules/model/signals.hpp"
#include "rules/takeover/daemon_set.hpp"

namespace gpufleet::informers {
namespace {

using LabelEntries = std::vector<rules::Labels::Entry>;

constexpr std::size_t longest_annotation = 4096;
constexpr std::size_t longest_record = 32768;
constexpr std::size_t usual_label_count = 128;

bool is_own_record(std::string_view annotation) {
  return annotation == rules::annotation::upgrade || annotation == rules::annotation::upgraded ||
         annotation == rules::annotation::last_change;
}

/// But for its records, they are the same on most nodes of a pool.
rules::Labels node_annotations(const View& annotations) {
  LabelEntries own;
  LabelEntries common;
  annotations.each_member([&](std::string_view key, const View& value) {
    if (key.starts_with("gpufleet.io/") || key.starts_with("nvidia.com/gpu-driver-upgrade")) {
      if (is_own_record(key)) {
        own.emplace_back(key, cut_between_characters(value.text(), longest_record));
      } else {
        common.emplace_back(key, cut_between_characters(value.text(), longest_annotation));
      }
    }
  });
  return rules::Labels(std::move(own), share_labels(std::move(common)));
}

/// Most of a node's labels describe its hardware, and are the same on all machines of one model. Many of the others
/// are the same on those of them that have one driver and one state.
rules::Labels node_labels(LabelEntries entries) {
  LabelEntries own;
  LabelEntries of_gpu;
  std::size_t features = 0;
  for (const auto& entry : entries) {
    const std::string_view key = entry.first;
    if (key.starts_with(rules::label::feature_prefix)) {
      entries[features++] = entry;
    } else {
      (key.starts_with("nvidia.com/gpu") || key.starts_with("gpufleet.io/") ? of_gpu : own).push_back(entry);
    }
  }
  entries.resize(features);
  return rules::Labels(std::move(own), share_labels(std::move(of_gpu), share_labels(std::move(entries))));
}

void read_taints(const View& spec, rules::Node& node) {
  std::uint16_t position = 0;
  spec["taints"].each_item([&](const View& entry) {
    const auto effect = entry["effect"].text();
    rules::Taint taint{std::string(entry["key"].text()), std::string(entry["value"].text()), effect == "NoExecute"};
    if (taint.key == rules::startup_taint_key) node.startup_taint = position;
    ++position;
    if (taint.key == rules::outdated_taint_key) {
      node.outdated_taint =
          std::max(node.outdated_taint, effect == "PreferNoSchedule" ? rules::OutdatedTaint::prefer_no_schedule
                                                                     : rules::OutdatedTaint::no_schedule);
      return;
    }
    node.other_taints.append(node.other_taints.empty() ? "" : ",").append(entry.json());
    if (effect == "PreferNoSchedule") node.other_signals.push_back(rules::taint_signal(taint.key));
    if (effect == taint.effect() && !tolerates(rules::daemon_set_tolerations(), taint))
      node.taints.push_back(std::move(taint));
  });
}

void read_conditions(const View& status, rules::Node& node) {
  status["conditions"].each_item([&](const View& condition) {
    const auto type = condition["type"].text();
    const bool is_true = condition["status"].text() == "True";
    if (type == "Ready") {
      node.ready = is_true;
    } else if (type == rules::gpu_ready_type) {
      node.gpu_ready =
          rules::GpuReady::read(condition["status"].text(), condition["reason"].text(), condition["message"].text());
    } else if (is_true) {
      node.other_signals.push_back(rules::condition_signal(type));
    }
  });
}

Json kept_metadata(const View& metadata) {
  Json kept = Json::object();
  metadata.each_member([&](std::string_view key, const View& value) {
    if (key != "managedFields" && key != "resourceVersion") kept[std::string(key)] = value.copy();
  });
  if (const auto annotations = kept.find("annotations"); annotations != kept.end() && annotations->is_object()) {
    annotations->erase("kubectl.kubernetes.io/last-applied-configuration");
    if (annotations->empty()) kept.erase(annotations);
  }
  return kept;
}

Json keys_only(const View& map) {
  Json keys = Json::object();
  map.each_member([&](std::string_view key, const View& /*value*/) { keys[std::string(key)] = ""; });
  return keys;
}

std::string fingerprint_of_values(const View& config_map) {
  StringMap parts;
  for (const char* map : {"data", "binaryData"})
    config_map[map].each_member(
        [&](std::string_view key, const View& value) { parts[std::string(key)] = fingerprint(value.text()); });
  return fingerprint(to_text(parts));
}

/// A driver's counts change with every pod, and nothing reads them.
Json kept_daemon_set_status(const View& status, bool of_operand) {
  Json kept = {{"observedGeneration", status["observedGeneration"].number()}};
  if (!of_operand) return kept;
  for (const char* count :
       {"desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"})
    kept[count] = status[count].number();
  return kept;
}

bool is_kept_by_applier(const View& metadata) {
  const std::string_view made_as = metadata["annotations"][rules::annotation::made_as].text();
  return metadata["labels"][rules::label::support].text() == "true" &&
         (made_as.empty() || made_as == metadata["name"].text());
}

Json kept_body(const kube::Resource& kind, const View& object, Scope scope) {
  const View metadata = object["metadata"];
  if (kind == kube::secrets) return {{"metadata", {{"name", metadata["name"].text()}}}};
  const bool hide_values = kind == kube::config_maps && !is_kept_by_applier(metadata);
  Json body = Json::object();
  object.each_member([&](std::string_view key, const View& value) {
    Json& kept = body[std::string(key)];
    if (key == "metadata") {
      kept = kept_metadata(value);
    } else if (key == "status" && kind == kube::daemon_sets) {
      // Until it is taken over, only upstream's annotation marks it.
      const bool of_operand = metadata["labels"][rules::label::operand].is_text() ||
                              metadata["annotations"][rules::takeover::last_applied_hash].is_text();
      kept = kept_daemon_set_status(value, scope == Scope::operands && of_operand);
    } else if (hide_values && (key == "data" || key == "binaryData")) {
      kept = keys_only(value);
    } else {
      kept = value.copy();
    }
  });
  if (hide_values && scope == Scope::operands) body["fingerprint"] = fingerprint_of_values(object);
  // Events have these and the items of a built-in list do not, yet the two must compare equal.
  const auto resource = kind;
  body["apiVersion"] = resource.api_version;
  body["kind"] = resource.kind;
  return body;
}

}  // namespace

Result<LabelEntries> checked_labels(const View& metadata) {
  if (metadata["name"].text().empty()) return failure("it has no metadata.name");
  const View labels = metadata["labels"];
  bool readable = labels.is_null() || labels.is_object();
  LabelEntries entries;
  entries.reserve(usual_label_count);
  labels.each_member([&](std::string_view key, const View& value) {
    readable = readable && value.is_text();
    entries.emplace_back() = {key, value.text()};
  });
  if (!readable) return failure("its metadata.labels is not a map of strings");
  return entries;
}

Result<std::shared_ptr<rules::Node>> node_from(const View& object) {
  const View metadata = object["metadata"];
  auto labels = checked_labels(metadata);
  if (!labels) return failure(labels.error());
  const View status = object["status"];
  const auto runtime = status["nodeInfo"]["containerRuntimeVersion"].text();
  auto node = std::make_shared<rules::Node>();
  node->name = metadata["name"].text();
  node->uid = metadata["uid"].text();
  node->version = version_number(metadata["resourceVersion"].text());
  node->labels = node_labels(std::move(*labels));
  node->annotations = node_annotations(metadata["annotations"]);
  node->unschedulable = object["spec"]["unschedulable"].flag();
  read_conditions(status, *node);
  node->runtime = runtime.substr(0, runtime.find(':'));
  read_taints(object["spec"], *node);
  node->gpu_capacity = static_cast<std::uint16_t>(version_number(status["capacity"]["nvidia.com/gpu"].text()));
  node->deleting = !metadata["deletionTimestamp"].is_null();
  return node;
}

Result<std::shared_ptr<rules::Object>> name_from(const kube::Resource& kind, const View& object) {
  const View metadata = object["metadata"];
  if (auto labels = checked_labels(metadata); !labels) return failure(labels.error());
  auto kept = std::make_shared<rules::Object>();
  kept->kind = kind;
  kept->name = metadata["name"].text();
  kept->uid = metadata["uid"].text();
  kept->version = version_number(metadata["resourceVersion"].text());
  kept->generation = metadata["generation"].number();
  kept->deleting = !metadata["deletionTimestamp"].is_null();
  return kept;
}

Result<std::shared_ptr<rules::Object>> object_from(const kube::Resource& kind, const View& object, Scope scope) {
  auto kept = name_from(kind, object);
  if (kept) (*kept)->body = kept_body(kind, object, scope);
  return kept;
}

bool may_be_managed(const View& object) {
  const View metadata = object["metadata"];
  bool managed = metadata["labels"][rules::label::support].text() == "true";
  metadata["ownerReferences"].each_item(
      [&](const View& owner) { managed |= owner["apiVersion"].text().starts_with("nvidia.com/"); });
  return managed;
}

Identity identity_from(const View& object) {
  return {std::string(object["metadata"]["name"].text()), std::string(object["metadata"]["uid"].text())};
}

Result<rules::NodePtr> decode_node(std::string_view json) {
  return View::parse(json).and_then(node_from).map_error(
      [](const Error& error) { return Error{"cannot read a Node: " + error.message()}; });
}

Result<rules::ObjectPtr> decode_object(const kube::Resource& kind, std::string_view json) {
  auto object = View::parse(json).and_then([&](const View& root) { return object_from(kind, root); });
  if (!object) return failure("cannot read a " + std::string(kind.kind) + ": " + object.error().message());
  return object;
}

}  // namespace gpufleet::informers
