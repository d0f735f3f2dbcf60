#include "bench/controller/growth.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/process.hpp"
#include "bench/controller/trial.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::bench {
namespace {

using namespace std::chrono_literals;

constexpr const char* starting_version = "580.65.06";
constexpr std::size_t large_object = 1'000'000;
constexpr std::size_t label_edits = 1000;
constexpr std::size_t drivers_under_policies = 200;
/// Longer than the controller puts off a policy's status.
constexpr auto policy_calm = 1300ms;

void put_policy(SyntheticCluster& cluster, std::size_t index, const Json& more = Json::object()) {
  Json spec{{"maxUnavailable", 10}};
  spec.update(more);
  cluster.put("rolloutpolicies", {{"metadata", {{"name", fmt::format("policy-{}", index)}}}, {"spec", spec}});
}

/// Each driver has one node, and each policy covers every driver.
SyntheticCluster cluster_of(std::size_t drivers, std::size_t policies = 0) {
  SyntheticCluster cluster;
  for (const char* name : {"nvidiadrivers.nvidia.com", "rolloutpolicies.gpufleet.io"})
    cluster.put("customresourcedefinitions", {{"metadata", {{"name", name}}}});
  for (std::size_t index = 0; index < drivers; ++index) {
    cluster.put("nvidiadrivers", synthetic_driver(synthetic_driver_name(index), starting_version));
    cluster.add_node(synthetic_driver_name(index));
  }
  for (std::size_t index = 0; index < policies; ++index) put_policy(cluster, index);
  return cluster;
}

/// Starts the controller, waits until so many nodes have their driver, and measures the job.
Cost cost_of(SyntheticCluster& cluster, std::size_t served, const std::function<void(Trial&)>& job) {
  const auto calm = cluster.all("rolloutpolicies").empty() ? 200ms : policy_calm;
  Trial trial(cluster);
  trial.serve_until("onboarding", [&] { return cluster.settled(served, starting_version); });
  trial.settle(calm);
  if (!job) return {trial.cpu().count(), trial.peak_mib(), trial.server.writes};
  const auto cpu = trial.cpu();
  const std::size_t writes = trial.server.writes;
  job(trial);
  trial.settle(calm);
  return {(trial.cpu() - cpu).count(), trial.peak_mib(), trial.server.writes - writes};
}

void upgrade_first_node(Trial& trial, SyntheticCluster& cluster, const std::string& version) {
  Json driver = cluster.all("nvidiadrivers").at(synthetic_driver_name(0));
  driver["spec"]["version"] = version;
  cluster.put("nvidiadrivers", std::move(driver));
  trial.serve_until("an upgrade", [&] {
    const SyntheticNode& node = cluster.nodes().front();
    return node.label(rules::label::upgrade_state) == "upgrade-done" && !node.unschedulable &&
           cluster.pod_text(0).find(version) != std::string::npos;
  });
}

Cost edit_labels(std::size_t drivers, std::size_t policies) {
  SyntheticCluster cluster = cluster_of(drivers, policies);
  cluster.add_node("of-no-driver");
  return cost_of(cluster, drivers, [&](Trial& trial) {
    for (std::size_t edit = 0; edit < label_edits; ++edit) {
      const std::size_t node = edit % 2 == 0 ? edit / 2 % drivers : drivers;
      cluster.patch_node(node, {{"metadata", {{"labels", {{"rack", std::to_string(edit)}}}}}});
      trial.drain();
    }
  });
}

Cost add_drivers(std::size_t drivers, std::size_t policies) {
  SyntheticCluster cluster = cluster_of(1, policies);
  return cost_of(cluster, 1, [&](Trial& trial) {
    for (std::size_t index = 1; index <= drivers; ++index) {
      cluster.put("nvidiadrivers", synthetic_driver(synthetic_driver_name(index), starting_version));
      trial.drain();
      cluster.add_node(synthetic_driver_name(index));
      trial.serve_until("a new driver", [&] { return cluster.settled(index + 1, starting_version); });
      trial.drain();
    }
  });
}

Cost upgrade_under_policies(std::size_t policies) {
  SyntheticCluster cluster = cluster_of(drivers_under_policies, policies);
  return cost_of(cluster, drivers_under_policies, [&](Trial& trial) {
    for (const char* version : {"590.1.01", "590.2.01"}) {
      upgrade_first_node(trial, cluster, version);
      trial.drain();
    }
  });
}

Cost upgrade_beside_large_pods(std::size_t pods) {
  SyntheticCluster cluster = cluster_of(1);
  cluster.large_pods = {pods, large_object, "jobs"};
  return cost_of(cluster, 1, [&](Trial& trial) { upgrade_first_node(trial, cluster, "590.1.01"); });
}

Cost start_beside_large_pods(std::size_t pods) {
  SyntheticCluster cluster = cluster_of(1);
  cluster.large_pods = {pods, large_object, home_namespace};
  return cost_of(cluster, 1, nullptr);
}

Cost watch_large_workloads(std::size_t pods) {
  SyntheticCluster cluster = cluster_of(1);
  cluster.large_pods = {pods, large_object, "jobs"};
  put_policy(cluster, 0, {{"workloads", {{"protectSelector", "tier=gold"}}}});
  return cost_of(cluster, 1, nullptr);
}

Cost start_beside_large_config_maps(std::size_t maps) {
  SyntheticCluster cluster = cluster_of(1);
  for (std::size_t index = 0; index < maps; ++index) {
    cluster.put("configmaps", {{"metadata", {{"name", fmt::format("large-{}", index)}}},
                               {"data", {{"settings", std::string(large_object, 'x')}}}});
  }
  return cost_of(cluster, 1, nullptr);
}

Cost render_drivers(std::size_t drivers) {
  const Descriptor input(memfd_create("drivers", MFD_CLOEXEC));
  std::string text;
  for (std::size_t index = 0; index < drivers; ++index)
    text += "---\n" + synthetic_driver(synthetic_driver_name(index), starting_version).dump() + "\n";
  if (pwrite(input.get(), text.data(), text.size(), 0) != std::ssize(text))
    throw std::system_error(errno, std::generic_category());
  const std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("gpufleet");
  const auto child = spawn({program, "render", "-f", "-"}, {.files = {input.get(), null_device, STDERR_FILENO}});
  if (!child) throw std::runtime_error(fmt::format("cannot start {}: {}", program, child.error()));
  int status = 0;
  rusage used{};
  if (wait4(*child, &status, 0, &used) < 0 || status != 0) throw std::runtime_error("gpufleet render has failed");
  const auto seconds = [](const timeval& time) {
    return Trial::Seconds(std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec)).count();
  };
  return {seconds(used.ru_utime) + seconds(used.ru_stime), static_cast<double>(used.ru_maxrss) / 1024};
}

}  // namespace

const std::vector<GrowthCase>& growth_cases() {
  static const std::vector<GrowthCase> cases{
      // This is first because the peak that wait4 gives for a child is at least its parent's.
      {"render", 120, "drivers", render_drivers},
      {"label-edits", 20, "drivers", [](std::size_t size) { return edit_labels(size, 0); }},
      {"label-edits-under-policy", 20, "drivers", [](std::size_t size) { return edit_labels(size, 1); }},
      {"new-drivers", 20, "drivers", [](std::size_t size) { return add_drivers(size, 0); }},
      {"new-drivers-under-policy", 20, "drivers", [](std::size_t size) { return add_drivers(size, 1); }},
      {"upgrades-under-policies", 2, "policies", upgrade_under_policies},
      {"large-pods-on-node", 20, "pods", upgrade_beside_large_pods},
      {"large-pods-in-namespace", 20, "pods", start_beside_large_pods},
      {"large-pods-in-fleet", 20, "pods", watch_large_workloads},
      {"large-configmaps", 10, "ConfigMaps", start_beside_large_config_maps}};
  return cases;
}

}  // namespace gpufleet::bench
