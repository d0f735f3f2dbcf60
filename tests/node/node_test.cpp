// gpufleet under a real kubelet. The tests share one guest, and each but the last leaves it settled.

#include <gmock/gmock.h>

#include "lab/lab.hpp"
#include "tests/node/real_node.hpp"

namespace gpufleet::node {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

/// The journal has entries that start like these, in this order.
MATCHER_P(HasInOrderAll, starts, "has in order " + testing::PrintToString(starts)) {
  auto next = starts.begin();
  for (const std::string& entry : arg) {
    if (next != starts.end() && entry.starts_with(*next)) ++next;
  }
  if (next != starts.end()) *result_listener << "which lacks '" << *next << "' there";
  return next == starts.end();
}

auto in_order(const std::vector<std::string>& starts) {
  return HasInOrderAll(starts);
}

auto never(const std::string& text) {
  return Not(Contains(HasSubstr(text)));
}

class OnARealNode : public testing::Test {
 protected:
  static void TearDownTestSuite() { node.reset(); }

  void SetUp() override {
    if (!node) {
      const char* prepared = std::getenv("GPUFLEET_GUEST");
      ASSERT_NE(prepared, nullptr) << "run this with `make node-test`";
      node = std::make_unique<RealNode>(prepared);
      node->install();
      installation = node->journal();
    }
    node->forget();
    old_version = node->loaded_version();
  }

  void TearDown() override {
    if (!node) return;
    // First, since this needs no answer from the guest.
    if (HasFailure()) fmt::print("{}\n", fmt::join(node->journal(), "\n"));
    EXPECT_THAT(node->guest.journal(), never("manager is left in charge"));
    EXPECT_THAT(node->refused_requests(), IsEmpty());
    EXPECT_EQ(node->internal_errors(), "");
    if (HasFailure()) fmt::print("{}\n", node->describe());
    node->end_job();
  }

  /// One that the guest has not pulled yet.
  static std::string new_version() { return fmt::format("600.{}", ++versions_used); }

  static void set_policy(const Json& changes) { node->upgrade_release({{"rolloutPolicy", {{"spec", changes}}}}); }

  /// Changes the driver's pod but not its digest, and waits until a new pod has started.
  static void change_pod_label() {
    const std::string value = testing::UnitTest::GetInstance()->current_test_info()->name();
    node->api.patch(lab::kinds::drivers, "default", {{"spec", {{"labels", {{"edit", value}}}}}});
    RealNode::wait_until("a driver pod with the new label", [&] {
      return text_at(node->driver_pod(), {"metadata", "labels", "edit"}) == value;
    });
  }

  /// The upgrade must go on by itself after the interruption, and leave a driver that the operands can use.
  void interrupt_an_upgrade(const std::function<void()>& interruption) {
    const std::string version = new_version();
    node->start_job();
    node->set_version(version);
    node->wait_for_entry("driver " + version + " builds its module");
    interruption();
    node->forget();
    node->wait_for_entry("validator passes plugin");
    node->wait_settled(version);
    EXPECT_EQ(node->loaded_version(), version);
    EXPECT_THAT(node->guest.run("chroot /run/nvidia/driver nvidia-smi"), HasSubstr(version));
    EXPECT_THAT(node->journal(), never("module " + old_version));
    node->start_job();
  }

  static inline std::unique_ptr<RealNode> node;
  static inline std::vector<std::string> installation;
  static inline int versions_used = 1;
  std::string old_version;
};

TEST_F(OnARealNode, TheFirstInstallStartsTheOperandsInOrder) {
  EXPECT_THAT(installation, in_order({"module 600.1 is loaded", "validator passes driver",
                                      "toolkit starts with the driver in /run/nvidia/driver",
                                      "validator passes toolkit", "validator passes cuda", "validator passes plugin"}));
  for (const char* start :
       {"nvidia-device-plugin starts driver=/run/nvidia/driver gdrcopy= gds= mofed=", "gpu-feature-discovery starts",
        "dcgm-exporter starts", "nvidia-mig-manager starts host-clients=false"}) {
    EXPECT_THAT(installation, in_order({"validator passes toolkit", start}));
  }
  RealNode::wait_until("the ClusterPolicy to be ready", [] {
    return text_at(node->api.get(lab::kinds::cluster_policies, lab::cluster_policy_name), {"status", "state"}) ==
           "ready";
  });
}

TEST_F(OnARealNode, TheControllerIsNotRootAndCannotWriteToItsImage) {
  const std::string process = "/proc/$(pgrep -o -x gpufleet)";
  EXPECT_THAT(node->guest.run("grep Uid: " + process + "/status"), StartsWith("Uid:\t65532\t65532"));
  EXPECT_THAT(node->guest.run("grep ' / overlay' " + process + "/mounts"), HasSubstr("overlay ro,"));
  // It has the time zones, for a window.
  set_policy({{"windows", {{{"timeZone", "America/Chicago"}}}}});
  Json policy;
  RealNode::wait_until("the policy to be read", [&] {
    policy = node->api.get(lab::kinds::rollout_policies, "default");
    return at(policy, {"status", "observedGeneration"}) == at(policy, {"metadata", "generation"});
  });
  EXPECT_THAT(to_text(policy["status"]), Not(HasSubstr("InvalidPolicy")));
  set_policy({{"windows", nullptr}});
}

TEST_F(OnARealNode, ARestartInPlaceLeavesTheJobAndTheModule) {
  node->start_job();
  change_pod_label();
  node->wait_for_entry("validator passes plugin");
  node->wait_settled(old_version);
  EXPECT_TRUE(node->job_runs());
  EXPECT_THAT(node->journal(), Contains("driver " + old_version + " keeps the module"));
  EXPECT_THAT(node->journal(), never("is unloaded"));
}

TEST_F(OnARealNode, ANewVersionIsPulledWhileTheJobRunsAndLoadedAfterIt) {
  const std::string version = new_version();
  node->start_job();
  set_policy({{"prePull", true}, {"workloads", {{"strategy", "WhenIdle"}}}});
  node->set_version("404.1");
  RealNode::wait_until("the pull to fail", [] { return node->reason().find("ImagePullBackOff") != std::string::npos; });

  node->set_version(version);
  RealNode::wait_until("the pull", [&] {
    return node->guest.run("ctr -n k8s.io images list -q").find(version) != std::string::npos &&
           node->node()["metadata"]["annotations"].contains("gpufleet.io/pulled");
  });
  EXPECT_TRUE(node->job_runs());
  EXPECT_FALSE(flag_at(node->node(), {"spec", "unschedulable"}));
  EXPECT_THAT(node->journal(), never("module"));

  EXPECT_THAT(node->guest.run("cat /var/log/nginx/pulls.log"), HasSubstr(version));
  node->guest.run("truncate -s 0 /var/log/nginx/pulls.log");
  node->end_job();
  node->wait_settled(version);
  EXPECT_EQ(node->guest.run("cat /var/log/nginx/pulls.log"), "");
  EXPECT_THAT(node->journal(), in_order({"module " + old_version + " is unloaded", "module " + version + " is loaded",
                                         "validator passes plugin"}));
  EXPECT_THAT(node->journal(), never("cannot unload"));
  EXPECT_THAT(node->run({"kubectl", "get", "pods", "-n", lab::operator_namespace}), Not(HasSubstr("gpufleet-pull")));
  EXPECT_THAT(to_text(node->node()["spec"]), Not(HasSubstr("gpufleet.io/")));
  set_policy({{"prePull", nullptr}, {"workloads", nullptr}});
}

TEST_F(OnARealNode, AQueuedNodeGetsItsOwnDriverBackWhenThePodIsDeleted) {
  const std::string version = new_version();
  node->start_job();
  set_policy({{"paused", true}});
  node->set_version(version);
  RealNode::wait_until("the node to be queued", [] { return node->upgrade_state() == "upgrade-required"; });
  node->api.remove(lab::kinds::pods, text_at(node->driver_pod(), {"metadata", "name"}));
  node->wait_for_entry("validator passes plugin");
  EXPECT_THAT(node->journal(), Contains("driver " + old_version + " keeps the module"));
  EXPECT_EQ(node->upgrade_state(), "upgrade-required");
  EXPECT_TRUE(node->job_runs());

  set_policy({{"paused", false}});
  node->wait_settled(version);
  EXPECT_FALSE(node->job_runs());
  EXPECT_EQ(node->loaded_version(), version);
  EXPECT_THAT(node->journal(), never("cannot unload"));
}

TEST_F(OnARealNode, AnImageWithNoFastPathGetsTheFullFlowAfterItsRestartInPlaceFails) {
  node->set_version("500.1");
  node->wait_settled("500.1");
  node->start_job();
  node->forget();
  set_policy({{"failure", {{"restartTimeout", "3m"}}}});
  change_pod_label();
  RealNode::wait_until("the driver manager to fail", [] {
    const Json statuses = at(node->driver_pod(), {"status", "initContainerStatuses"});
    return !statuses.empty() && number_at(statuses[0], {"restartCount"}) > 0;
  });
  EXPECT_TRUE(node->job_runs());
  node->wait_for_entry("module 500.1 is loaded");
  node->wait_settled("500.1");
  EXPECT_FALSE(node->job_runs());
  set_policy({{"failure", nullptr}});
}

TEST_F(OnARealNode, AnUpgradeSurvivesAReboot) {
  interrupt_an_upgrade([] { node->guest.reboot(); });
}

TEST_F(OnARealNode, AnUpgradeSurvivesAPowerCut) {
  interrupt_an_upgrade([] { node->guest.cut_power(); });
}

TEST_F(OnARealNode, ADriverThatCannotLoadIsRolledBack) {
  set_policy({{"failure", {{"action", "Rollback"}}}});
  node->set_version("666.1");
  node->wait_for_entry("module 666.1 finds no device");
  node->wait_for_entry("module " + old_version + " is loaded");
  node->wait_settled(old_version);
  EXPECT_EQ(node->loaded_version(), old_version);
  EXPECT_THAT(node->run({lab::gpufleet_program(), "history", "default"}), HasSubstr("666.1: RolledBack"));
  node->set_version(old_version);
  set_policy({{"failure", nullptr}});
}

TEST_F(OnARealNode, TheSidecarsLoadTheirModulesBeforeThePluginOffersThem) {
  const std::string version = new_version();
  const Json on{{"enabled", true}};
  node->upgrade_release({{"driver", {{"version", version}, {"rdma", on}}}, {"gds", on}, {"gdrcopy", on}});
  node->wait_settled(version);
  const std::string plugin = "nvidia-device-plugin starts driver=/run/nvidia/driver gdrcopy=true gds=true mofed=true";
  node->wait_for_entry(plugin);
  for (const std::string module : {"nvidia_peermem", "nvidia_fs", "gdrdrv"}) {
    EXPECT_THAT(node->journal(), in_order({"module " + version + " is loaded", "sidecar loads " + module, plugin}));
  }
  const Json off{{"enabled", false}};
  node->upgrade_release({{"driver", {{"version", first_version}, {"rdma", off}}}, {"gds", off}, {"gdrcopy", off}});
  node->wait_settled(first_version);
}

TEST_F(OnARealNode, TheOperandsOfVirtualMachinesWaitForTheirValidator) {
  const std::string workload = "nvidia.com/gpu.workload.config";
  node->upgrade_release({{"sandboxWorkloads", {{"enabled", true}}}});
  node->api.create(lab::make_driver(
      "vgpu-host", {{"driverType", "vgpu-host-manager"},
                    {"nodeSelector", {{workload, "vm-vgpu"}}},
                    {"repository", "localhost:5000"},
                    {"version", first_version},
                    {"manager", {{"repository", "localhost:5000"}, {"image", "manager"}, {"version", "v1"}}}}));
  node->label({{workload, "vm-passthrough"}});
  node->wait_for_entry("sandbox-device-plugin starts");
  node->wait_for_entry("vfio-manage starts bind --all");
  EXPECT_THAT(node->journal(), in_order({"validator passes vfio-pci", "sandbox-device-plugin starts"}));

  // A hook of the validator's main container removes its files, so they stay if the pod goes before that has started.
  node->run({"kubectl", "wait", "pods", "--all-namespaces", "--selector=app=nvidia-sandbox-validator",
             "--for=condition=Ready", "--timeout=5m"});
  // Its operands do not restart when a node's workload changes, so the node goes by way of none.
  node->label({{"nvidia.com/gpu.deploy.operands", "false"}});
  node->wait_for_entry("vfio-manage starts unbind --all");
  RealNode::wait_until("the validator's files to go",
                       [] { return node->guest.run("ls /run/nvidia/validations").empty(); });
  node->forget();
  node->label({{workload, "vm-vgpu"}, {"nvidia.com/gpu.deploy.operands", nullptr}});
  node->wait_for_entry("sandbox-device-plugin starts");
  node->wait_for_entry("vgpu-device-manager starts");
  EXPECT_THAT(node->journal(),
              in_order({"module 600.1 is loaded", "validator passes vgpu-manager", "vgpu-device-manager starts"}));
  EXPECT_THAT(node->journal(), in_order({"validator passes vgpu-devices", "sandbox-device-plugin starts"}));

  node->upgrade_release({{"sandboxWorkloads", {{"enabled", false}}}});
  node->label({{workload, nullptr}});
  node->wait_for_entry("validator passes plugin");
  node->wait_settled(first_version);
}

// Last, because it replaces the ClusterPolicy. Its validator needs a claim, which the stand-in cannot grant.
TEST_F(OnARealNode, TheDraPluginsLearnWhereTheDriverIs) {
  node->run({"kubectl", "delete", "clusterpolicy", lab::cluster_policy_name});
  node->upgrade_release({{"gpuCluster", {{"deployCR", true}}}, {"clusterPolicy", {{"deployCR", false}}}});
  node->wait_for_entry("gpu-kubelet-plugin starts driver=/run/nvidia/driver ModifyDeviceFiles: 0 -v 4");
  node->wait_for_entry("compute-domain-kubelet-plugin starts driver=/run/nvidia/driver ModifyDeviceFiles: 1 -v 4");
  EXPECT_THAT(node->journal(), never("is unloaded"));
}

}  // namespace
}  // namespace gpufleet::node
