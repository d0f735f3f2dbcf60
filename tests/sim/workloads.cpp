#include "tests/sim/workloads.hpp"

#include <algorithm>

#include "tests/sim/views.hpp"

namespace gpufleet::sim {

using namespace std::chrono_literals;

Workloads::Workloads(Run& run, Store& store, const Kubelets& kubelets)
    : run_(run),
      store_(store),
      kubelets_(kubelets),
      lateness_(run.tests_deadline ? 0 : run.random.pick<double>({0, 0, 0.2, 0.6})) {
  store.observers.emplace_back([this](const Version& change) {
    if (change.table == &store_.pods) return on_pod(change);
    const bool newly_cordoned = change.cordoned && change.previous != nullptr && !change.previous->cordoned;
    // The scheduler had chosen the node before it heard of the cordon.
    if (newly_cordoned && run_.random.chance(lateness_)) land_late("serving", change.name);
  });
}

void Workloads::on_pod(const Version& pod) {
  if (is_driver_pod(pod)) {
    if (pod.gone || pod.born == pod.number) return;
    if (is_refused(pod) && !is_refused(*pod.previous)) end_jobs_under(pod);
    if (pod.deleting && !pod.previous->deleting && run_.random.chance(lateness_ / 2)) land_late("sticky", pod.node);
  } else if (pod.gone && pod.namespace_name == workload_namespace && pod.label(job_label).empty() &&
             run_.random.chance(0.5)) {
    if (pod.label("app") == "sticky") return land_late("sticky", pod.node);
    run_.after(run_.random.up_to(5s), [this] { start(); });
  }
}

void Workloads::start() {
  Versions open;
  std::copy_if(store_.nodes.live.begin(), store_.nodes.live.end(), std::back_inserter(open),
               [&](const Version* node) { return takes_workloads(run_, store_, *node); });
  if (open.empty() || ended_) return;
  // "guarded" has a PodDisruptionBudget, "batch" may be waited for, "training" may be protected, "web" uses no GPU,
  // and "sticky" tolerates a cordon.
  const auto app = run_.random.chance(lateness_ / 2)
                       ? "sticky"
                       : run_.random.pick<std::string_view>({"serving", "guarded", "batch", "training", "web"});
  place(app, run_.random.pick(open)->name);
}

void Workloads::land_late(std::string_view app, std::string_view node) {
  run_.after(run_.random.up_to(run_.random.pick<Duration>({30ms, 3s})), [this, app, node] {
    const Version* host = store_.nodes.find(node);
    // With no modules loaded there is no GPU to hold.
    if (lateness_ == 0 || host == nullptr || !host->ready) return;
    if (kubelets_.loaded_on(*host) == nullptr && !has_host_driver(run_, store_, *host)) return;
    if (in_flight(*host)) run_.count("work: GPU pods that land on a node in flight");
    place(app, node);
  });
}

void Workloads::place(std::string_view app, std::string_view node) {
  Json pod;
  pod["metadata"] = {{"name", fmt::format("{}-{}", app, store_.version() + 1)},
                     {"namespace", workload_namespace},
                     {"labels", {{"app", app}}}};
  if (run_.random.chance(0.9)) {
    pod["metadata"]["ownerReferences"][0] = {
        {"apiVersion", "apps/v1"}, {"kind", "ReplicaSet"}, {"name", app}, {"uid", app}, {"controller", true}};
  }
  pod["spec"]["nodeName"] = node;
  Json& toleration = pod["spec"]["tolerations"][0] = {{"operator", "Exists"}};
  if (app != "sticky") toleration["key"] = dedicated_taint;
  Json& container = pod["spec"]["containers"][0] = {{"name", "main"}};
  if (app != "web") container["resources"]["limits"]["nvidia.com/gpu"] = "1";
  pod["status"]["phase"] = "Running";
  store_.create(store_.pods, std::move(pod));
  run_.count("work: workloads started");
}

void Workloads::end_all() {
  ended_ = true;
  for (const Version* pod : store_.pods.live) {
    if (pod->namespace_name != workload_namespace) continue;
    run_.after(run_.random.up_to(3min), [this, uid = pod->uid] {
      if (const Version* running = store_.pods.with_uid(uid)) store_.erase(running);
    });
  }
}

void Workloads::end_jobs_under_refused_drivers() {
  for (const Version* pod : Versions(store_.pods.live)) {
    if (!is_driver_pod(*pod) || !is_refused(*pod)) continue;
    for (const Version* job : gpu_workloads_on(store_, pod->node)) store_.erase(job);
  }
}

/// Other jobs never end, so that the fleet converges only if the controller evicts them. But it has no cause to where
/// the same driver comes back outside a slot for the driver, and cannot reload.
void Workloads::end_jobs_under(const Version& refused) {
  run_.after(2min, [this, &refused] {
    const Version* pod = store_.pods.with_uid(refused.uid);
    const Version* node = store_.nodes.find(refused.node);
    if (pod == nullptr || node == nullptr || !is_refused(*pod)) return;
    const Version* loaded = kubelets_.loaded_on(*node);
    const bool seems_the_same = node->annotation("gpufleet.io/loaded").ends_with(fmt::format("@{}", digest_of(*pod)));
    if (loaded == nullptr || (digest_of(*loaded) != digest_of(*pod) && !seems_the_same)) return;
    if (!in_flight(*node) || is_for_operands_only(*node)) {
      for (const Version* job : gpu_workloads_on(store_, node->name)) store_.erase(job);
    }
    end_jobs_under(refused);
  });
}

}  // namespace gpufleet::sim
