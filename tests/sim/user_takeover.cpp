// What the GPU Operator leaves behind: one driver's DaemonSet, its labels on the nodes, and perhaps half an upgrade.

#include "tests/sim/user.hpp"
#include "tests/sim/views.hpp"

namespace gpufleet::sim {
namespace {

constexpr const char* deploy_label = "nvidia.com/gpu.deploy.driver";
constexpr const char* present_label = "nvidia.com/gpu.present";

std::string upstream_name(const Version& owner) {
  if (owner.table->type.kind == "ClusterPolicy") return "nvidia-driver-daemonset";
  std::uint32_t fnv = 2166136261U;
  for (const char byte : owner.uid) fnv = (fnv ^ static_cast<unsigned char>(byte)) * 16777619U;
  std::string hash = std::to_string(fnv);
  for (char& digit : hash) digit = "456789bcdf"[digit - '0'];
  return "nvidia-gpu-driver-ubuntu22.04-" + hash;
}

Json upstream_container(const std::string& version) {
  Json container{{"name", "nvidia-driver-ctr"}, {"image", "registry.example/driver:" + version + "-ubuntu22.04"}};
  container["env"][0] = {{"name", "DRIVER_CONFIG_DIGEST"}, {"value", "upstream-" + version}};
  return container;
}

Json upstream_daemon_set(const Version& owner, const DriverWish& wish) {
  const std::string name = upstream_name(owner);
  const Json labels{{"app", name}, {component_label, "nvidia-driver"}, {"cosmetic", std::to_string(wish.cosmetic)}};
  Json set;
  set["metadata"] = {{"name", name},
                     {"namespace", operator_namespace},
                     {"labels", labels},
                     {"annotations", {{"nvidia.com/last-applied-hash", "1"}, {template_generation, "1"}}},
                     {"ownerReferences", owned_by(owner)}};
  set["spec"]["selector"]["matchLabels"]["app"] = name;
  set["spec"]["updateStrategy"]["type"] = "OnDelete";
  set["spec"]["template"]["metadata"]["labels"] = labels;
  Json& pod = set["spec"]["template"]["spec"];
  pod["schedulerName"] = "default-scheduler";
  pod["containers"][0] = upstream_container(wish.version);
  pod["containers"][0]["terminationMessagePolicy"] = "File";
  if (wish.tolerant) pod["tolerations"][0] = {{"key", dedicated_taint}, {"operator", "Exists"}};
  pod["nodeSelector"][deploy_label] = "true";
  if (owner.table->type.kind == "NVIDIADriver") {
    pod["nodeSelector"].update({{present_label, "true"}, {upstream_owner_label, owner.name}});
  }
  Json& term = pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0];
  term["topologyKey"] = "kubernetes.io/hostname";
  term["labelSelector"]["matchLabels"][component_label] = "nvidia-driver";
  return set;
}

}  // namespace

void User::install_upstream() {
  run_.happened("edit: takeover");
  const bool legacy = !intent().uses_nvidia_drivers();
  Json labels{{deploy_label, "true"}, {present_label, "true"}, {state_label, "upgrade-done"}};
  if (!legacy) labels[upstream_owner_label] = "main";
  for (const Version* node : Versions(store_.nodes.live)) store_.merge(node, {{"metadata", {{"labels", labels}}}});
  const Version& owner = *(legacy ? store_.cluster_policies : store_.drivers).live.front();
  upstream_ = store_.create(store_.daemon_sets,
                            upstream_daemon_set(owner, legacy ? intent().legacy : *intent().driver("main")));
}

void User::interrupt_upstream() {
  acting_ = edited_ = true;
  run_.happened("edit: takeover in mid-upgrade");
  const std::string version = new_version();
  change_driver(intent().uses_nvidia_drivers() ? "main" : legacy_driver,
                [&](DriverWish& wish) { wish.version = version; });
  const Version* set = store_.daemon_sets.with_uid(upstream_->uid);
  Json body = set->body;
  body["metadata"]["annotations"][template_generation] = "2";
  body["spec"]["template"]["spec"]["containers"][0].update(upstream_container(version));
  store_.update(set, std::move(body));

  int slots = random_.between(0, 2);
  for (const Version* node : Versions(store_.nodes.live)) {
    std::string_view state = "upgrade-required";
    if (slots-- > 0) {
      state = random_.pick<std::string_view>({"cordon-required", "wait-for-jobs-required", "pod-deletion-required",
                                              "drain-required", "pod-restart-required"});
    }
    Json patch{{"metadata", {{"labels", {{state_label, state}}}}}};
    if (state != "upgrade-required" && state != "cordon-required") patch["spec"]["unschedulable"] = true;
    store_.merge(node, patch);
    if (state != "pod-restart-required") continue;
    for (const Version* job : gpu_workloads_on(store_, node->name)) store_.erase(job);
    const Version* pod = ready_driver_on(store_, node->name);
    if (pod != nullptr && random_.chance(0.5)) store_.remove(pod);
  }
  acting_ = false;
}

}  // namespace gpufleet::sim
