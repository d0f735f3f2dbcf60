// What taints, schedulers and loaded kernel modules do to an upgrade.

#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

using namespace std::chrono_literals;
using lab::new_version;
using lab::old_version;
using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

class RealNodes : public Fixture {
 protected:
  using Fixture::Fixture;

  void settle(int count, const Json& changes = Json::object()) {
    nodes = add_nodes("gpu", count);
    install({lab::make_cluster_policy(), lab::make_default_driver("main", changes)});
    wait_settled(nodes, old_version);
    forget();
  }

  /// One pod on eight GPUs of the node, kept by a DaemonSet or a ReplicaSet, which tolerates every taint.
  void add_server(const char* kind, const std::string& node) {
    Json pod = lab::make_workload("serve", node, {.gpus = 8, .changes = {{"nodeName", nullptr}}})["spec"];
    pod["nodeSelector"]["kubernetes.io/hostname"] = node;
    pod["tolerations"][0]["operator"] = "Exists";
    Json owner{{"apiVersion", "apps/v1"}, {"kind", kind}};
    owner["metadata"] = {{"name", "serve"}, {"namespace", lab::jobs_namespace}};
    owner["spec"]["selector"]["matchLabels"]["app"] = "serve";
    owner["spec"]["template"] = {{"metadata", {{"labels", {{"app", "serve"}}}}}, {"spec", pod}};
    api.create(owner);
    lab::wait_until("the server", [&] {
      const auto pods = record.pods();
      return std::any_of(pods.begin(), pods.end(),
                         [](const auto& one) { return one.ready && one.name.starts_with("serve"); });
    });
  }

  lab::PodView driver_on(const std::string& node) const { return record.driver_pod(node).value_or(lab::PodView{}); }

  void wait_replaced(const lab::PodView& pod) {
    lab::wait_until("a ready driver pod in the place of " + pod.name, [&] {
      const lab::PodView next = driver_on(pod.node);
      return next.ready && next.uid != pod.uid;
    });
  }

  void TearDown() override {
    EXPECT_THAT(record.other_digest_under_workload(), IsEmpty());
    EXPECT_THAT(record.with_two_drivers(), IsEmpty());
    Fixture::TearDown();
  }

  Names nodes;
};

class RealScheduler : public RealNodes {
 protected:
  RealScheduler() : RealNodes({.plane = {.scheduler = true}}) {}
};

TEST_F(RealNodes, NoDriverIsRemovedWhereNoOtherCanStart) {
  settle(4, Json::parse(R"({"tolerations": [{"key": "dedicated", "operator": "Exists"}],
                            "upgradePolicy": {"maxParallelUpgrades": 2}})"));
  const std::string tainted = nodes[0];
  const std::string leaving = nodes[1];
  const std::string serving = nodes[2];
  const std::string plain = nodes[3];
  add_workload("train", tainted);
  set_taint(tainted, "repair", "NoSchedule");
  api.patch(kinds::nodes, leaving, {{"metadata", {{"finalizers", Json::array({"example.com/autoscaler"})}}}});
  api.remove(kinds::nodes, leaving);
  add_server("DaemonSet", serving);
  wait_quiet(300ms);

  edit_driver("main", {{"version", new_version}});
  wait_settled({plain}, new_version);
  wait_reason(tainted, "repair");
  wait_reason(leaving, "delet");
  wait_state(serving, "upgrade-failed");
  wait_reason(serving, "serve");
  EXPECT_THAT(record.restarted(), ElementsAre(plain));
  EXPECT_THAT(record.cordons(), testing::UnorderedElementsAre(serving, plain));
  EXPECT_THAT(record.evicted(), IsEmpty());

  set_taint(tainted, "", "");
  wait_settled({tainted}, new_version);
  EXPECT_THAT(record.evicted(), ElementsAre("train"));

  // Kubernetes would delete the pod at once if the template stopped tolerating this.
  set_taint(plain, "dedicated", "NoExecute");
  wait_quiet(300ms);
  forget();
  edit_driver("main", {{"tolerations", nullptr}});
  wait_driver("main", "notReady", "dedicated");
  wait_driver("main", "notReady", plain);
  wait_quiet(500ms);
  EXPECT_THAT(record.restarted(), IsEmpty());
}

TEST_F(RealNodes, ARestartInPlaceFallsBackAndADeletedDriversNodesAreClearedFirst) {
  settle(2);
  add_workload("first", nodes[0]);
  kubelets.set_fast_path(false);
  edit_driver("main", {{"labels", {{"team", "infra"}}}});
  lab::wait_until("the restart in place to fail",
                  [&] { return driver_on(nodes[0]).refused || !record.evicted().empty(); });
  wait_settled(nodes, old_version);
  wait_driver("main", "ready");
  EXPECT_THAT(record.restarted_under_workload(), ElementsAre(nodes[0]));
  EXPECT_THAT(record.evicted(), ElementsAre("first"));
  kubelets.set_fast_path(true);

  label_node(nodes[1], {{"pool", "b"}});
  api.create(lab::make_driver("other", {{"version", new_version}, {"nodeSelector", {{"pool", "b"}}}}));
  wait_settled({nodes[1]}, new_version);
  add_workload("second", nodes[1]);
  forget();
  api.remove(kinds::drivers, "other");
  wait_settled(nodes, old_version);
  EXPECT_THAT(record.evicted(), ElementsAre("second"));
  EXPECT_THAT(record.cordons(), ElementsAre(nodes[1]));
}

TEST_F(RealNodes, AVgpuManagerStaysUnderAVirtualMachineAndNeverRunsBesideAnother) {
  nodes = add_nodes("gpu", 1, {.labels = {{"nvidia.com/gpu.workload.config", "vm-vgpu"}}});
  const std::string node = nodes[0];
  Json policy = lab::make_cluster_policy();
  policy["spec"]["sandboxWorkloads"]["enabled"] = true;
  Json host{{"driverType", "vgpu-host-manager"}, {"image", "vgpu-manager"}};
  Json first = lab::make_default_driver("first", host);
  first["spec"].erase("upgradePolicy");
  install({policy, first});
  lab::wait_until("a vGPU manager", [&] { return driver_on(node).ready; });
  add_workload("virt-launcher", node, {.gpus = 0, .changes = Json::parse(R"({"containers": [
    {"name": "compute", "image": "vm:1", "resources": {"limits": {"nvidia.com/NVIDIA_A10-12Q": "1"}}}]})")});
  forget();

  edit_driver("first", {{"version", new_version}});
  lab::wait_until("the new template",
                  [&] { return to_text(api.list(kinds::daemon_sets)).find(new_version) != std::string::npos; });
  wait_quiet(500ms);
  EXPECT_THAT(record.restarted(), IsEmpty());
  EXPECT_THAT(record.evicted(), IsEmpty());

  // The receiving driver has an upgradePolicy, so the node moves, and the old manager takes its time to end.
  kubelets.set_stop_delay(700ms);
  host["version"] = new_version;
  api.create(lab::make_driver("second", host));
  wait_settled(nodes, new_version);
  EXPECT_EQ(record.owner(node), "second");
  EXPECT_THAT(record.evicted(), ElementsAre("virt-launcher"));
  EXPECT_THAT(record.restarted_under_workload(), IsEmpty());
}

TEST_F(RealScheduler, AQueuedNodeKeepsItsTemplateWhenItsPodIsDeletedOrFails) {
  settle(2);
  const std::string queued = nodes[1];
  add_workload("train", queued);
  label_node(queued, {{rules::label::upgrade_skip, "true"}});
  edit_driver("main", {{"version", new_version}});
  wait_settled({nodes[0]}, new_version);

  const lab::PodView deleted = driver_on(queued);
  api.remove(kinds::pods, deleted.name);
  wait_replaced(deleted);
  EXPECT_THAT(record.driver_tag(queued), StartsWith(old_version));

  const lab::PodView failed = driver_on(queued);
  api.patch_status(kinds::pods, failed.name, {{"phase", "Failed"}, {"conditions", nullptr}});
  wait_replaced(failed);
  EXPECT_THAT(record.driver_tag(queued), StartsWith(old_version));
  EXPECT_THAT(record.states(queued), ElementsAre("upgrade-required"));
  EXPECT_THAT(record.evicted(), IsEmpty());

  label_node(queued, {{rules::label::upgrade_skip, nullptr}});
  wait_settled(nodes, new_version);
  EXPECT_THAT(record.evicted(), ElementsAre("train"));
  lab::wait_until("the gate to leave the template", [&] {
    return to_text(api.list(kinds::daemon_sets)).find("schedulingGates\":[") == std::string::npos;
  });
}

TEST_F(RealScheduler, APodThatToleratesTheCordonAndReturnsGetsNoOtherDriverUnderIt) {
  settle(1, {{"upgradePolicy", {{"podDeletion", {{"timeoutSeconds", 2}}}}}});
  const std::string node = nodes[0];
  add_server("ReplicaSet", node);
  kubelets.set_stop_delay(700ms);

  // The new driver may slip in between two of the server's pods. If it does not, the node fails and names the pod.
  edit_driver("main", {{"version", new_version}});
  lab::wait_until("the upgrade to end either way", [&] {
    return record.settled(node, new_version) ||
           (record.state(node) == "upgrade-failed" && record.reason(node).find("serve") != std::string::npos);
  });
  EXPECT_THAT(record.evicted(), Contains(StartsWith("serve")).Times(testing::Ge(2)));

  api.remove({"apps/v1", "ReplicaSet", "replicasets", true}, "serve", lab::jobs_namespace);
  annotate_node(node, {{rules::annotation::retry, "now"}});
  wait_settled(nodes, new_version);
}

}  // namespace
}  // namespace gpufleet::e2e
