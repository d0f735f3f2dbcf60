#include <fmt/format.h>

#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

using lab::new_version;
using lab::old_version;
using testing::IsEmpty;
namespace label = rules::label;

class Migration : public Fixture {
 protected:
  static constexpr const char* legacy_set = "nvidia-driver-daemonset";

  void settle_under_the_cluster_policy(const Names& nodes) {
    install({lab::make_cluster_policy({{"useNvidiaDriverCRD", false}})});
    wait_settled(nodes, old_version);
    start_workloads(nodes, "first");
  }

  void start_workloads(const Names& nodes, const std::string& name) {
    for (const auto& node : nodes) add_workload(fmt::format("{}-{}", name, node), node);
    forget();
  }

  void use_nvidia_drivers(bool on) { edit_cluster_policy({{"driver", {{"useNvidiaDriverCRD", on}}}}); }

  /// Kills and restarts the controller whenever the server has logged another write of it.
  void crash_until_settled(const Names& nodes, const std::string& version) {
    std::ptrdiff_t seen = 0;
    int crashes = 0;
    const auto crash_after_a_write = [&] {
      const auto served = requests();
      const auto writes = std::count_if(served.begin(), served.end(), [](const auto& one) { return one.is_write(); });
      if (std::exchange(seen, writes) < writes) {
        controller().restart();
        ++crashes;
      }
      return std::all_of(nodes.begin(), nodes.end(), [&](const auto& node) { return record.settled(node, version); });
    };
    lab::wait_until("the migration, with crashes", crash_after_a_write, std::chrono::seconds(120));
    EXPECT_GT(crashes, static_cast<int>(nodes.size()));
  }

  void expect_one_at_a_time(const Names& nodes) {
    EXPECT_EQ(record.restarted(), nodes);
    EXPECT_EQ(record.peak_in_flight(), 1U);
    EXPECT_THAT(record.restarted_under_workload(), IsEmpty());
    EXPECT_THAT(record.restarted_uncordoned(), IsEmpty());
  }
};

TEST_F(Migration, DriversFirstTheOldPodsAreOrphanedAndThenReplacedWithinTheBudget) {
  const auto matched = add_nodes("a", 2, {.labels = {{"pool", "a"}}});
  const auto unmatched = add_nodes("b", 1)[0];
  const Names all{matched[0], matched[1], unmatched};
  settle_under_the_cluster_policy(all);
  set_cordon(matched[0], true);
  api.create(lab::make_driver(
      "team-a",
      {{"version", new_version}, {"nodeSelector", {{"pool", "a"}}}, {"upgradePolicy", {{"autoUpgrade", false}}}}));
  wait_driver("team-a", "disabled");

  use_nvidia_drivers(true);
  wait_owned(matched, "team-a");
  lab::wait_until("the ClusterPolicy's DaemonSet to go", [&] { return !api.exists(kinds::daemon_sets, legacy_set); });
  wait_quiet();
  EXPECT_THAT(record.restarted(), IsEmpty());
  EXPECT_EQ(record.running(all, old_version), all);
  for (const auto& node : all) EXPECT_EQ(record.driver_pod(node).value().daemon_set, "") << node;
  const auto pods = record.pods();
  EXPECT_EQ(std::count_if(pods.begin(), pods.end(), [](const auto& pod) { return pod.is_driver; }), 3)
      << "no replacement sits Pending";

  edit_driver("team-a", {{"upgradePolicy", {{"autoUpgrade", true}}}});
  wait_settled(matched, new_version);
  wait_driver("team-a", "ready");
  expect_one_at_a_time(matched);
  EXPECT_EQ(record.cordoned(), NameSet{matched[0]});
  EXPECT_EQ(record.running(all, old_version), Names{unmatched});

  api.create(lab::make_default_driver("fallback", {{"version", new_version}}));
  wait_settled({unmatched}, new_version);
  wait_cluster_policy("ready");
  expect_one_at_a_time(all);
  EXPECT_EQ(record.owner(unmatched), "fallback");
}

TEST_F(Migration, SwitchFirstAndBackAgainKeepTheBudgetThoughTheControllerIsKilledAfterItsWrites) {
  const auto nodes = add_nodes("gpu", 3);
  settle_under_the_cluster_policy(nodes);
  use_nvidia_drivers(true);
  wait_cluster_policy("ready", "no NVIDIADriver matches");
  wait_quiet();
  EXPECT_EQ(record.driver_pod(nodes[0]).value().daemon_set, legacy_set);

  api.create(lab::make_default_driver("main", {{"version", new_version}}));
  crash_until_settled(nodes, new_version);
  expect_one_at_a_time(nodes);
  EXPECT_EQ(record.owners(nodes), NameSet{"main"});
  EXPECT_THAT(record.cordoned(), IsEmpty());
  EXPECT_FALSE(api.exists(kinds::daemon_sets, legacy_set));

  start_workloads(nodes, "second");
  const std::string set = record.driver_pod(nodes[0]).value().daemon_set;
  use_nvidia_drivers(false);
  crash_until_settled(nodes, old_version);
  expect_one_at_a_time(nodes);
  EXPECT_EQ(record.owners(nodes), NameSet{""});
  EXPECT_THAT(record.cordoned(), IsEmpty());
  wait_driver("main", "disabled");
  lab::wait_until("the NVIDIADriver's DaemonSet to go", [&] { return !api.exists(kinds::daemon_sets, set); });
}

TEST_F(Migration, ASelectorWithOneOwnerLabelGetsTheOtherInMidRolloutAndRestartsNothing) {
  const auto nodes = add_nodes("gpu", 3);
  install({lab::make_cluster_policy(), lab::make_default_driver("main")});
  wait_settled(nodes, old_version);
  const std::string set = record.driver_pod(nodes[0]).value().daemon_set;
  const auto selector = [&] { return api.get(kinds::daemon_sets, set)["spec"]["template"]["spec"]["nodeSelector"]; };

  // One node is in flight and waits for its job, one is queued behind it, and one is skipped.
  label_node(nodes[2], {{label::upgrade_skip, "true"}});
  for (const auto& node : {nodes[0], nodes[1]}) add_workload("job-" + node, node, {.labels = {{"job", "long"}}});
  forget();
  edit_driver("main",
              {{"version", new_version}, {"upgradePolicy", {{"waitForCompletion", {{"podSelector", "job=long"}}}}}});
  lab::wait_until("a node in flight", [&] { return record.cordoned().size() == 1; });
  wait_quiet();
  const std::string first = *record.cordoned().begin();

  // As release 0.1.0 stored it, and with a node that the other label would not select.
  controller().terminate();
  api.patch(kinds::daemon_sets, set,
            {{"spec", {{"template", {{"spec", {{"nodeSelector", {{label::upstream_owner, nullptr}}}}}}}}}});
  lab::wait_until("the DaemonSet controller to see that", [&] {
    const Json stored = api.get(kinds::daemon_sets, set);
    return at(stored, {"status", "observedGeneration"}) == at(stored, {"metadata", "generation"});
  });
  label_node(nodes[2], {{label::upstream_owner, nullptr}});
  start_controller();

  api.remove(kinds::pods, "job-" + first, lab::jobs_namespace);
  wait_settled({first}, new_version);
  lab::wait_until("the other owner label in the selector", [&] { return selector().contains(label::upstream_owner); });
  wait_quiet();
  EXPECT_EQ(selector(), (Json{{label::deploy_driver, "true"},
                              {label::pool, set},
                              {label::owner, "main"},
                              {label::upstream_owner, "main"}}));
  EXPECT_EQ(record.restarted(), Names{first});

  api.remove(kinds::pods, "job-" + (first == nodes[0] ? nodes[1] : nodes[0]), lab::jobs_namespace);
  label_node(nodes[2], {{label::upgrade_skip, nullptr}});
  wait_settled(nodes, new_version);
  wait_driver("main", "ready");
  expect_one_at_a_time(nodes);
}

/// Sets the cluster up as the GPU Operator leaves it, with no controller running, and then starts gpufleet.
class Takeover : public Fixture {
 protected:
  static Json with_sidecar() {
    return {
        {"gdrcopy", {{"enabled", true}, {"repository", "registry.example"}, {"image", "gdrdrv"}, {"version", "v2"}}}};
  }

  /// Upstream's pods are ours but for the node selector and the wording of the sidecars' shell lines.
  std::string leave_daemon_set(const Json& selector) {
    const auto manifests = kubectl({"get", "clusterpolicies,nvidiadrivers", "-o", "yaml"});
    const auto rendered = cli({"render", "-f", "-", "-o", "json"}, manifests.out);
    EXPECT_EQ(rendered.exit_code, 0) << rendered.err;
    Json objects = Json::parse(rendered.out)["items"];
    Json& set = objects.back();
    set["metadata"]["annotations"] = {{"nvidia.com/last-applied-hash", "1234567"}};
    set["metadata"]["labels"].erase(label::managed_by);
    set["spec"]["template"]["spec"]["nodeSelector"] = selector;
    set["spec"]["template"]["spec"]["containers"][1]["args"] = Json::array({"exec nvidia-gdrcopy-driver install"});
    for (Json& object : objects) {
      object["metadata"]["labels"].erase(label::support);
      if (object["kind"] == "ConfigMap") object["data"]["startup-probe.sh"] = "nvidia-smi";
      api.create(object);
    }
    return text_at(set, {"metadata", "name"});
  }

  void take_over(StringMap labels, const Json& selector, const std::function<void()>& cosmetic_change) {
    labels.insert(
        {{label::gpu_present, "true"}, {label::deploy_driver, "true"}, {label::upgrade_state, "upgrade-done"}});
    Names nodes = add_nodes("gpu", 2, {.labels = labels});
    const std::string set = leave_daemon_set(selector);
    wait_settled(nodes, old_version);
    for (const auto& node : nodes) add_workload("train-" + node, node);
    const auto pod_spec = [&] { return api.get(kinds::daemon_sets, set)["spec"]["template"]["spec"]; };
    Json expected = pod_spec();
    forget();

    install({});
    nodes.push_back(add_nodes("late", 1)[0]);
    lab::wait_until("the selector to be replaced", [&] { return pod_spec()["nodeSelector"].contains(label::pool); });
    wait_settled(nodes, old_version);
    wait_quiet();
    EXPECT_THAT(record.restarted(), IsEmpty());
    EXPECT_THAT(record.cordons(), IsEmpty());
    expected["nodeSelector"] = {{label::deploy_driver, "true"}, {label::pool, set}};
    if (labels.contains(label::upstream_owner))
      expected["nodeSelector"].update({{label::owner, "main"}, {label::upstream_owner, "main"}});
    EXPECT_EQ(pod_spec(), expected);

    cosmetic_change();
    lab::wait_until("every driver to restart", [&] { return record.restarted() == nodes; });
    wait_settled(nodes, old_version);
    EXPECT_THAT(record.evicted(), IsEmpty());
    EXPECT_EQ(record.peak_cordoned(), 1U);
    for (const auto& node : nodes) EXPECT_EQ(lab::value_of(record.driver_pod(node).value().labels, "team"), "infra");
  }
};

TEST_F(Takeover, OfAnNvidiaDriverRestartsNothingAndTheNextCosmeticChangeIsInPlace) {
  Json spec = with_sidecar();
  spec["default"] = true;
  api.create(lab::make_cluster_policy());
  api.create(lab::make_driver("main", spec));
  const Json selector{{label::deploy_driver, "true"},
                      {label::gpu_present, "true"},
                      {label::upstream_owner, "main"},
                      {label::os_id, "ubuntu"},
                      {label::os_version, "22.04"}};
  take_over({{label::upstream_owner, "main"}}, selector, [&] {
    edit_driver("main", {{"labels", {{"team", "infra"}}}});
  });
}

TEST_F(Takeover, OfAClusterPolicyMovesTheNodesOfAnotherSystemWithinTheBudget) {
  api.create(lab::make_cluster_policy({{"useNvidiaDriverCRD", false}}));
  edit_cluster_policy(with_sidecar());
  const StringMap labels{
      {label::gpu_present, "true"}, {label::deploy_driver, "true"}, {label::upgrade_state, "upgrade-done"}};
  add_nodes("jammy", 1, {.labels = labels});
  const Names others = add_nodes("noble", 2, {.labels = labels, .os_version = "24.04"});
  leave_daemon_set({{label::deploy_driver, "true"}});
  wait_settled(others, old_version);
  for (const auto& node : others) add_workload("train-" + node, node);
  forget();

  install({});
  wait_settled(others, std::string(old_version) + "-ubuntu24.04");
  EXPECT_EQ(record.restarted(), others);
  EXPECT_THAT(record.evicted(), testing::SizeIs(2));
  EXPECT_EQ(record.peak_cordoned(), 1U);
}

TEST_F(Takeover, OfAClusterPolicyRestartsNothingAndTheNextCosmeticChangeIsInPlace) {
  api.create(lab::make_cluster_policy({{"useNvidiaDriverCRD", false}}));
  edit_cluster_policy(with_sidecar());
  take_over({}, {{label::deploy_driver, "true"}}, [&] {
    edit_cluster_policy({{"daemonsets", {{"labels", {{"team", "infra"}}}}}});
  });
}

}  // namespace
}  // namespace gpufleet::e2e
