#include "tests/node/real_node.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "lab/lab.hpp"

namespace gpufleet::node {
namespace {

using namespace std::chrono_literals;
namespace kinds = lab::kinds;

constexpr const char* job_name = "training";

lab::ControlPlaneOptions plane_options() {
  return {.api_server_flags = {fmt::format("--service-cluster-ip-range={}", service_range)},
          .controllers = lab::ControlPlaneOptions().controllers +
                         ",deployment,nodelifecycle,taint-eviction-controller,root-ca-cert-publisher",
          .scheduler = true,
          .forwarded_address = api_server_address};
}

bool has_true_condition(const Json& object, std::string_view type) {
  return std::ranges::any_of(at(object, {"status", "conditions"}), [&](const Json& condition) {
    return text_at(condition, {"type"}) == type && text_at(condition, {"status"}) == "True";
  });
}

}  // namespace

RealNode::RealNode(const std::filesystem::path& prepared)
    : plane(plane_options()), api(plane.admin_kubeconfig()), guest(prepared, plane.port()), values_(Json::object()) {
  run({"kubectl", "apply", "--server-side", "-f", lab::chart_dir() / "crds"});
  plane.start_controller_manager();
  run({"kubectl", "create", "namespace", lab::operator_namespace});
  run({"kubectl", "create", "namespace", lab::jobs_namespace});
  run({"kubectl", "label", "namespace", lab::operator_namespace, "pod-security.kubernetes.io/enforce=privileged"});
  register_node();
}

void RealNode::register_node() {
  Json kubeconfig = Json::parse(lab::read_file(plane.controller_kubeconfig()));
  kubeconfig["clusters"][0]["cluster"] = {{"server", fmt::format("https://{}", api_server_address)},
                                          {"certificate-authority", "/etc/kubernetes/ca.crt"}};
  kubeconfig["users"][0]["user"] = {{"token", plane.controller_token()}};
  guest.write_file("/etc/kubernetes/ca.crt", lab::read_file(plane.ca_file()));
  guest.write_file("/etc/kubernetes/kubeconfig", to_text(kubeconfig));
  guest.run("systemctl start kubelet");
  wait_until("the node to be Ready", [&] { return has_true_condition(node(), "Ready"); });

  // As Node Feature Discovery and GPU Feature Discovery would.
  const std::string feature = "feature.node.kubernetes.io/";
  label({{feature + "pci-10de.present", "true"},
         {feature + "system-os_release.ID", "debian"},
         {feature + "system-os_release.VERSION_ID", "12"},
         {feature + "kernel-version.full", text_at(node(), {"status", "nodeInfo", "kernelVersion"})},
         {"nvidia.com/mig.capable", "true"}});
}

void RealNode::install() {
  upgrade_release(lab::first_document_of(lab::source_dir() / "tests/node/values.yaml"));
  // The stand-in for the device plugin does not speak to the kubelet.
  wait_for_entry("nvidia-device-plugin starts");
  api.patch_status(kinds::nodes, node_name, {{"capacity", {{"nvidia.com/gpu", "1"}}}});
  wait_settled(first_version);
}

std::string RealNode::run(const lab::Arguments& argv, const std::string& input) const {
  const lab::Outcome outcome = lab::run(
      argv, {.input = input, .environment = {{"KUBECONFIG", plane.admin_kubeconfig()}}, .patience = guest_patience});
  if (outcome.exit_code != 0) throw lab::Failure(fmt::format("`{}` failed: {}", fmt::join(argv, " "), outcome.err));
  return outcome.out;
}

void RealNode::upgrade_release(const Json& changes) {
  values_.merge_patch(changes);
  run({"helm", "upgrade", "--install", "gpufleet", lab::chart_dir(), "--skip-crds", "-n", lab::operator_namespace, "-f",
       "-"},
      to_text(values_));
}

void RealNode::start_job() {
  const Json container{{"name", "job"},
                       {"image", "localhost:5000/operand:v1"},
                       {"command", {"job"}},
                       {"securityContext", {{"privileged", true}}},
                       {"resources", {{"limits", {{"nvidia.com/gpu", 1}}}}}};
  api.create({{"apiVersion", "v1"},
              {"kind", "Pod"},
              {"metadata", {{"name", job_name}, {"namespace", lab::jobs_namespace}}},
              {"spec", {{"restartPolicy", "Never"}, {"runtimeClassName", "nvidia"}, {"containers", {container}}}}});
  wait_until("the job to run", [&] { return job_runs(); });
}

bool RealNode::job_runs() {
  const Json pods = api.list(kinds::pods, lab::jobs_namespace);
  return !pods.empty() && has_true_condition(pods[0], "Ready") && !pods[0]["metadata"].contains("deletionTimestamp");
}

void RealNode::end_job() {
  run({"kubectl", "delete", "pod", job_name, "--ignore-not-found", "-n", lab::jobs_namespace});
}

Json RealNode::node() {
  return api.get(kinds::nodes, node_name);
}

std::string RealNode::upgrade_state() {
  return text_at(node(), {"metadata", "labels", "nvidia.com/gpu-driver-upgrade-state"});
}

std::string RealNode::reason() {
  return text_at(node(), {"metadata", "annotations", "gpufleet.io/reason"});
}

void RealNode::label(const Json& labels) {
  api.patch(kinds::nodes, node_name, {{"metadata", {{"labels", labels}}}});
}

Json RealNode::driver_pod() {
  for (const Json& pod : api.list(kinds::pods, lab::operator_namespace, "app.kubernetes.io/component=nvidia-driver")) {
    if (pod["spec"].contains("nodeName") && !pod["metadata"].contains("deletionTimestamp")) return pod;
  }
  return {};
}

std::string RealNode::loaded_version() {
  return std::string(trim(guest.run("cat /proc/driver/nvidia/version")));
}

std::vector<std::string> RealNode::journal() const {
  auto entries = guest.journal();
  entries.erase(entries.begin(), entries.begin() + static_cast<std::ptrdiff_t>(journal_start_));
  return entries;
}

void RealNode::wait_until(const std::string& what, const std::function<bool()>& condition) {
  lab::wait_until(
      what,
      [&] {
        std::this_thread::sleep_for(400ms);
        return condition();
      },
      guest_patience);
}

void RealNode::wait_for_entry(const std::string& start) const {
  wait_until(fmt::format("the guest to say '{}'", start), [&] {
    return std::ranges::any_of(journal(), [&](const std::string& entry) { return entry.starts_with(start); });
  });
}

void RealNode::wait_settled(const std::string& version) {
  wait_until("the node to be in service with driver " + version, [&] {
    const Json pod = driver_pod();
    if (!has_true_condition(pod, "Ready")) return false;
    if (!text_at(pod["spec"]["containers"][0], {"image"}).ends_with(":" + version + "-debian12")) return false;
    const Json now = node();
    return upgrade_state() == "upgrade-done" && has_true_condition(now, "GPUReady") &&
           !flag_at(now, {"spec", "unschedulable"});
  });
}

std::string RealNode::internal_errors() {
  return guest.run("cat /var/log/pods/*/gpufleet/*.log | sed -n '/internal error/p'");
}

std::vector<std::string> RealNode::refused_requests() const {
  std::vector<std::string> refused;
  for (const lab::Served& request : plane.audit().since()) {
    if (request.status == 403 && request.user.starts_with("system:serviceaccount:")) {
      refused.push_back(fmt::format("{} {} {}", request.user, request.verb, request.uri));
    }
  }
  return refused;
}

std::string RealNode::describe() {
  return fmt::format("{}{}{}{}", run({lab::gpufleet_program(), "explain", node_name}),
                     run({"kubectl", "get", "pods", "-A"}), run({"kubectl", "events", "-A", "--types=Warning"}),
                     guest.run("tail -n 15 /var/log/pods/*/*/*.log; journalctl -n 15 -u kubelet"));
}

}  // namespace gpufleet::node
