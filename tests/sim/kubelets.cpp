#include "tests/sim/kubelets.hpp"

#include <algorithm>

#include "lab/placement/placement.hpp"
#include "tests/sim/views.hpp"

namespace gpufleet::sim {

using namespace std::chrono_literals;

Kubelets::Kubelets(Run& run, Store& store)
    : run_(run), store_(store), longest_delay_(run.random.pick<Duration>({20ms, 1s, 5s})) {
  store.observers.emplace_back([this](const Version& change) {
    if (change.table == &store_.nodes) {
      if (change.gone || change.born == change.number || !change.previous->ready) wake(change.name, 10s);
      const auto awaits_it = [&](const Version* pod) {
        return pod->node.empty() && destination_of(*pod) == change.name;
      };
      if (std::any_of(store_.pods.live.begin(), store_.pods.live.end(), awaits_it)) wake(change.name, longest_delay_);
    } else if (change.table == &store_.pods) {
      wake(destination_of(change), longest_delay_);
      const bool replaced = change.gone && change.namespace_name == workload_namespace && run_.random.chance(0.5);
      if (replaced) run_.after(run_.random.up_to(5s), [this] { start_workload(); });
    }
  });
}

void Kubelets::wake(std::string_view node, Duration longest_delay) {
  if (due_.insert(node).second) run_.after(run_.random.up_to(longest_delay), [this, node] { tend(node); });
}

void Kubelets::tend(std::string_view name) {
  due_.erase(name);
  const Version* node = store_.nodes.find(name);
  if (node != nullptr && !node->ready) return;
  for (const Version* pod : store_.pods.live) {
    if (destination_of(*pod) != name) continue;
    if (node == nullptr || pod->deleting) {
      store_.erase(pod);
      return;
    }
    if (advance(*pod, *node)) return;
  }
}

bool Kubelets::schedule(const Version& pod, const Version& node) {
  const Json& spec = pod.spec();
  const auto clashes = [&](const Version* other) {
    return other->node == node.name && !other->failed && other->namespace_name == pod.namespace_name &&
           (placement::repels(spec, *other->labels) || placement::repels(other->spec(), *pod.labels));
  };
  if (placement::is_gated(spec) || !placement::selects(spec, node.name, *node.labels) ||
      !placement::may_enter(spec, taints_of(node)) || (node.cordoned && !placement::tolerates_cordon(spec)) ||
      std::any_of(store_.pods.live.begin(), store_.pods.live.end(), clashes)) {
    return false;
  }
  Json bound = pod.body;
  bound["spec"]["nodeName"] = node.name;
  bound["spec"]["affinity"].erase("nodeAffinity");  // it would only cost time from here on
  store_.update(&pod, std::move(bound));
  return true;
}

bool Kubelets::advance(const Version& pod, const Version& node) {
  if (pod.namespace_name == workload_namespace || pod.failed) return false;
  if (pod.node.empty()) return schedule(pod, node);
  const bool is_new = !pod.body["status"].contains("conditions");
  if (is_new &&
      !(placement::selects(pod.spec(), node.name, *node.labels) && placement::may_stay(pod.spec(), taints_of(node)))) {
    run_.count("work: pods rejected by a kubelet");
    store_.merge(&pod, {{"status", {{"phase", "Failed"}}}});
    return true;
  }
  if (is_driver_pod(pod)) return advance_driver(pod);
  const bool validated = ready_driver_on(store_, pod.node) != nullptr;
  if (pod.ready == validated) return false;
  set_status(pod, true, validated);
  return true;
}

bool Kubelets::advance_driver(const Version& pod) {
  if (pod.ready) return false;
  const auto is = [&](const char* version) { return image_of(pod).find(version) != std::string_view::npos; };
  if (is(crashing_version) || is(absent_version)) {
    if (pod.body["status"].contains("containerStatuses")) return false;
    set_status(pod, is(crashing_version), false, is(crashing_version) ? "CrashLoopBackOff" : "ImagePullBackOff");
  } else {
    set_status(pod, true, pod.running || run_.random.chance(0.75));
  }
  return true;
}

void Kubelets::set_status(const Version& pod, bool running, bool ready, std::string_view trouble) {
  Json body = pod.body;
  Json& status = body["status"];
  status["phase"] = running ? "Running" : "Pending";
  status["conditions"][0]["type"] = "Ready";
  status["conditions"][0]["status"] = ready ? "True" : "False";
  if (!trouble.empty()) {
    status["containerStatuses"][0] = {
        {"ready", false}, {"restartCount", running ? 11 : 0}, {"state", {{"waiting", {{"reason", trouble}}}}}};
  }
  store_.update(&pod, std::move(body));
}

void Kubelets::start_workload() {
  Versions open;
  std::copy_if(store_.nodes.live.begin(), store_.nodes.live.end(), std::back_inserter(open), [&](const Version* node) {
    return node->ready && !node->cordoned && ready_driver_on(store_, node->name) != nullptr;
  });
  if (open.empty()) return;
  // "guarded" has a PodDisruptionBudget, "batch" may be waited for, "training" may be protected, "web" uses no GPU.
  const auto app = run_.random.pick<std::string_view>({"serving", "guarded", "batch", "training", "web"});
  Json pod;
  pod["metadata"] = {{"name", fmt::format("{}-{}", app, store_.version() + 1)},
                     {"namespace", workload_namespace},
                     {"labels", {{"app", app}}}};
  if (run_.random.chance(0.9)) {
    pod["metadata"]["ownerReferences"][0] = {
        {"apiVersion", "apps/v1"}, {"kind", "ReplicaSet"}, {"name", app}, {"uid", app}, {"controller", true}};
  }
  pod["spec"]["nodeName"] = run_.random.pick(open)->name;
  Json& container = pod["spec"]["containers"][0] = {{"name", "main"}};
  if (app != "web") container["resources"]["limits"]["nvidia.com/gpu"] = "1";
  pod["status"]["phase"] = "Running";
  store_.create(store_.pods, std::move(pod));
  run_.count("work: workloads started");
}

}  // namespace gpufleet::sim
