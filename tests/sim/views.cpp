#include "tests/sim/views.hpp"

#include "lab/placement/placement.hpp"

namespace gpufleet::sim {

bool in_flight(const Version& node) {
  const auto state = node.label(state_label);
  return !state.empty() && state != "upgrade-required" && state != "upgrade-done";
}

bool has_failed(const Version& node) {
  return node.label(state_label) == "upgrade-failed";
}

std::string flight_field(const Version& node, std::string_view field) {
  return text_at(Json::parse(node.annotation("gpufleet.io/upgrade"), nullptr, false), {field});
}

bool is_driver_pod(const Version& pod) {
  return pod.label("app.kubernetes.io/component") == "nvidia-driver";
}

bool uses_gpu(const Version& pod) {
  return pod.namespace_name == workload_namespace && pod.body["spec"]["containers"][0].contains("resources");
}

std::string_view image_of(const Version& pod) {
  return view_at(pod.body["spec"]["containers"][0], {"image"});
}

std::string_view digest_of(const Version& pod) {
  for (const Json& variable : at(pod.body["spec"]["containers"][0], {"env"})) {
    if (view_at(variable, {"name"}) == "DRIVER_CONFIG_DIGEST") return view_at(variable, {"value"});
  }
  return {};
}

std::string_view destination_of(const Version& pod) {
  if (!pod.node.empty()) return pod.node;
  const Json& terms = at(pod.body, {"spec", "affinity", "nodeAffinity",
                                    "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"});
  return terms[0]["matchFields"][0]["values"][0].get_ref<const std::string&>();
}

bool fits(const Version& pod, const Version& node) {
  return image_of(pod).ends_with(node.label(os_version_label));
}

const Version* ready_driver_on(const Store& store, std::string_view node) {
  for (const Version* pod : store.pods.live) {
    if (pod->node == node && pod->ready && !pod->deleting && is_driver_pod(*pod)) return pod;
  }
  return nullptr;
}

const Json& taints_of(const Version& node) {
  return at(node.spec(), {"taints"});
}

namespace {

bool suits(const Version& daemon_set, const Version& node, bool (*tolerates)(const Json&, const Json&)) {
  const Json& pod = at(daemon_set.spec(), {"template", "spec"});
  return placement::selects(pod, node.name, *node.labels) &&
         (taints_of(node).empty() || tolerates({{"tolerations", placement::daemon_tolerations(pod)}}, taints_of(node)));
}

}  // namespace

bool starts_on(const Version& daemon_set, const Version& node) {
  return suits(daemon_set, node, placement::may_enter);
}

bool keeps_on(const Version& daemon_set, const Version& node) {
  return suits(daemon_set, node, placement::may_stay);
}

bool selects_dependent(const Version& daemon_set, const Version& object) {
  return object.namespace_name == daemon_set.namespace_name &&
         object.has_labels(at(daemon_set.body, {"spec", "selector", "matchLabels"}));
}

std::string describe_change(const Version& change) {
  std::string line = fmt::format("{} {} @{}", change.table->type.kind, change.name, change.number);
  if (change.gone) return line + " is gone";
  if (change.born == change.number) return line + " is created";
  constexpr std::size_t longest_value = 260;
  for (const Json& step : Json::diff(change.previous->body, change.body)) {
    const auto path = view_at(step, {"path"});
    if (path == "/metadata/resourceVersion" || path.find("gpu.deploy.") != std::string_view::npos) continue;
    const auto key = path.substr(path.find_last_of("/~") + (path[path.find_last_of("/~")] == '~' ? 2 : 1));
    const Json& value = at(step, {"value"});
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    line += fmt::format(" {}={}", key, text.substr(0, longest_value));
  }
  return line;
}

}  // namespace gpufleet::sim
