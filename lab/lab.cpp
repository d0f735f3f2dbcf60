#include "lab/lab.hpp"

#include <fmt/format.h>

#include "kube/http/escape.hpp"
#include "kube/yaml/documents.hpp"
#include "lab/cluster_watch.hpp"

extern const char* const gpufleet_source_dir;

namespace gpufleet::lab {
namespace {

std::string setting(const char* variable, const std::filesystem::path& otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : otherwise.string();
}

std::vector<std::filesystem::path> manifests_in(const std::filesystem::path& source) {
  if (std::filesystem::is_regular_file(source)) return {source};
  std::vector<std::filesystem::path> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(source, absent)) {
    if (entry.path().extension() == ".yaml") files.push_back(entry.path());
  }
  if (files.empty()) throw Failure("there are no CRDs (*.yaml) in " + source.string());
  return files;
}

Status status_of(const Json& object) {
  Status status{.state = text_at(object, {"status", "state"})};
  for (const Json& condition : at(object, {"status", "conditions"})) {
    status.messages += fmt::format("{}{}: {}", status.messages.empty() ? "" : " | ", text_at(condition, {"reason"}),
                                   text_at(condition, {"message"}));
  }
  return status;
}

}  // namespace

std::filesystem::path source_dir() {
  return gpufleet_source_dir;
}

std::filesystem::path chart_dir() {
  return source_dir() / "deploy/helm/gpufleet";
}

Json first_document_of(const std::filesystem::path& file) {
  const auto documents = kube::read_documents(file);
  if (!documents) throw Failure(documents.error().message());
  return documents->at(0).value;
}

std::string gpufleet_program() {
  return setting("GPUFLEET_PROGRAM", std::filesystem::read_symlink("/proc/self/exe").parent_path() / "gpufleet");
}

std::filesystem::path default_crds() {
  return setting("GPUFLEET_CRDS", chart_dir() / "crds");
}

Lab::Lab(LabOptions options)
    : plane(options.plane),
      api(plane.admin_kubeconfig()),
      background_(config_from(plane.admin_kubeconfig())),
      kubelets(background_, !options.plane.scheduler),
      options_(std::move(options)),
      watch_(std::make_unique<ClusterWatch>(background_, record, kubelets)) {
  add_namespace(operator_namespace);
  add_namespace(jobs_namespace);
  if (!options_.crds.empty()) install_crds(options_.crds);
  plane.start_controller_manager();
}

Lab::~Lab() = default;

void Lab::install_crds(const std::filesystem::path& source) {
  std::vector<Json> installed;
  for (const auto& file : manifests_in(source)) {
    const auto documents = kube::read_documents(file);
    if (!documents) throw Failure(documents.error().message());
    for (const auto& document : *documents) {
      const bool known = api.exists(kinds::crds, text_at(document.value, {"metadata", "name"}));
      installed.push_back(known ? api.apply(document.value) : api.create(document.value));
    }
  }
  for (const Json& crd : installed) {
    const std::string plural = text_at(crd, {"spec", "names", "plural"});
    const std::string group = fmt::format("/apis/{}/{}", text_at(crd, {"spec", "group"}),
                                          text_at(at(crd, {"spec", "versions"}).at(0), {"name"}));
    wait_until(plural + " to be served", [&] {
      return api.send({.path = group}).body.find(to_text(plural)) != std::string::npos &&
             api.send({.path = fmt::format("{}/{}", group, plural)}).ok();
    });
  }
}

void Lab::add_namespace(const std::string& name) {
  api.apply({{"apiVersion", "v1"}, {"kind", "Namespace"}, {"metadata", {{"name", name}}}});
  // Pods need it, and the controller manager may not be up yet.
  api.apply(
      {{"apiVersion", "v1"}, {"kind", "ServiceAccount"}, {"metadata", {{"name", "default"}, {"namespace", name}}}});
}

Names Lab::add_nodes(const std::string& prefix, int count, const NodeSpec& spec) {
  Names names;
  for (int index = 0; index < count; ++index) names.push_back(fmt::format("{}-{:04}", prefix, index));
  NodeSpec own = spec;
  own.lab_validator = spec.lab_validator && !options_.operands;
  api.call_each(names.size(), [&](std::size_t index) {
    return kube::Request{.method = "POST", .path = kinds::nodes.path(), .body = to_text(make_node(names[index], own))};
  });
  for (const auto& name : names) {
    wait_until("node " + name + " to be seen", [&] { return record.node(name).has_value(); });
  }
  return names;
}

void Lab::add_workload(const std::string& name, const std::string& node, const WorkloadSpec& spec) {
  const std::string uid = text_at(api.create(make_workload(name, node, spec)), {"metadata", "uid"});
  wait_until("pod " + name + " to run", [&] {
    const auto pod = record.pod(jobs_namespace, name);
    return pod && pod->uid == uid && pod->ready;
  });
}

void Lab::wait_recorded(const Json& node) {
  const std::string name = text_at(node, {"metadata", "name"});
  const auto version = std::stoull(text_at(node, {"metadata", "resourceVersion"}));
  wait_until("the change of " + name + " to be seen",
             [&] { return record.node(name).value_or(NodeView{}).version >= version; });
}

void Lab::add_job(const std::string& name, const Names& nodes) {
  for (std::size_t rank = 0; rank < nodes.size(); ++rank)
    add_workload(fmt::format("{}-{}", name, rank), nodes[rank],
                 {.gpus = 8, .labels = {{"jobset.sigs.k8s.io/jobset-name", name}}});
}

void Lab::ask_for_eviction(const std::string& pod) {
  api.call({.method = "PATCH",
            .path = kube::pods.path("jobs", pod),
            .body = R"({"metadata": {"annotations": {"gpufleet.io/evict-now": "true"}}})",
            .content_type = kube::merge_patch_type});
}

void Lab::label_node(const std::string& node, const Json& labels) {
  wait_recorded(api.patch(kinds::nodes, node, {{"metadata", {{"labels", labels}}}}));
}

void Lab::annotate_node(const std::string& node, const Json& annotations) {
  wait_recorded(api.patch(kinds::nodes, node, {{"metadata", {{"annotations", annotations}}}}));
}

void Lab::set_cordon(const std::string& node, bool cordoned) {
  wait_recorded(api.patch(kinds::nodes, node, {{"spec", {{"unschedulable", cordoned}}}}));
}

void Lab::set_taint(const std::string& node, const std::string& key, const std::string& effect) {
  const Json taints = key.empty() ? Json() : Json::array({{{"key", key}, {"effect", effect}}});
  wait_recorded(api.patch(kinds::nodes, node, {{"spec", {{"taints", taints}}}}));
}

void Lab::report_condition(const std::string& node, const std::string& type) {
  const Json conditions = Json::array({{{"type", type}, {"status", "True"}}});
  api.call({.method = "PATCH",
            .path = kinds::nodes.path({}, node) + "/status",
            .body = to_text({{"status", {{"conditions", conditions}}}}),
            .content_type = kube::strategic_patch_type});
}

void Lab::set_ready(const std::string& node, bool ready) {
  const Json condition{{"type", "Ready"}, {"status", ready ? "True" : "False"}};
  wait_recorded(api.patch_status(kinds::nodes, node, {{"conditions", Json::array({condition})}}));
}

void Lab::edit_driver(const std::string& name, const Json& changes) {
  api.patch(kinds::drivers, name, {{"spec", changes}});
}

void Lab::edit_cluster_policy(const Json& changes) {
  api.patch(kinds::cluster_policies, cluster_policy_name, {{"spec", changes}});
}

Status Lab::driver_status(const std::string& name) {
  return status_of(api.get(kinds::drivers, name));
}

Status Lab::cluster_policy_status(const std::string& name) {
  return status_of(api.get(kinds::cluster_policies, name));
}

Names Lab::events_about(const std::string& name) {
  const Json page =
      api.call({.path = kinds::events.path() + "?fieldSelector=involvedObject.name=" + kube::escape(name)});
  Names lines;
  for (const Json& event : at(page, {"items"})) {
    lines.push_back(
        fmt::format("{} {}: {}", text_at(event, {"type"}), text_at(event, {"reason"}), text_at(event, {"message"})));
  }
  return lines;
}

Controller& Lab::start_controller(ControllerSpec spec) {
  if (spec.command.empty()) spec.command = options_.controller;
  if (spec.kubeconfig.empty()) spec.kubeconfig = controller_kubeconfig();
  if (options_.operands) {
    spec.environment.try_emplace("GPUFLEET_OPERANDS", "manage");
    spec.environment.try_emplace("VALIDATOR_IMAGE", "registry.example/validator:v1");
  }
  const auto log_file = plane.dir().path() / fmt::format("controller-{}.log", controllers_.size() + 1);
  return *controllers_.emplace_back(std::make_unique<Controller>(spec, log_file));
}

Controller& Lab::controller() {
  if (controllers_.empty()) throw Failure("no controller has been started");
  return *controllers_.back();
}

Controller& Lab::install(const std::vector<Json>& objects, const ControllerSpec& spec) {
  if (!options_.operands) api.apply(make_validator());
  for (const Json& object : objects) api.create(object);
  return start_controller(spec);
}

std::string Lab::token_for(const std::string& account, const std::string& space) {
  const Json answer = api.call({.method = "POST",
                                .path = kinds::service_accounts.path(space, account) + "/token",
                                .body = R"({"spec": {"expirationSeconds": 86400}})"});
  return text_at(answer, {"status", "token"});
}

Outcome Lab::run_as_admin(const Arguments& argv, RunOptions options) const {
  const auto& home = plane.dir().path();
  options.environment.try_emplace("KUBECONFIG", plane.admin_kubeconfig());
  // These leave nothing in the user's home.
  for (const char* variable : {"KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"}) {
    options.environment.try_emplace(variable, home / "cache");
  }
  return run(argv, options);
}

void Lab::forget() {
  record.forget();
  audit_mark_ = plane.audit().mark();
}

std::vector<Served> Lab::requests() const {
  return plane.audit().since(audit_mark_);
}

void Lab::ensure_no_internal_error() const {
  for (const auto& started : controllers_) {
    const std::vector<std::string> lines = started->internal_errors();
    if (!lines.empty()) throw Failure("the controller logged: " + lines.front());
  }
}

std::string Lab::describe() const {
  constexpr std::size_t tail = 4000;
  std::string text = "Nodes:\n" + record.describe();
  for (const auto& started : controllers_) {
    const std::string log = started->log();
    const auto code = started->exit_code();
    text += fmt::format("Log of the controller {} ({}):\n{}\n", started->pid(),
                        code ? fmt::format("exit code {}", *code) : "running",
                        log.size() <= tail ? log : log.substr(log.size() - tail));
  }
  return text;
}

}  // namespace gpufleet::lab
