#include "tests/unit/rules/one_node.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// The looks before a driver is removed, and before the next one starts.
class LookingFirst : public OneNode {
 protected:
  LookingFirst() { aim("new", "2"); }

  static Workload of_daemon_set(const std::string& selected_key) {
    Workload pod = samples::job("inference");
    pod.controller_kind = "DaemonSet";
    pod.references = Workload::References{.controller = "serve", .selected_keys = {selected_key}};
    return pod;
  }
};

TEST(Tolerations, MatchAsKubernetesMatchesThem) {
  const Taint taint{"dedicated", "ml", true};
  for (const Toleration& each :
       Tolerations{{"", "", "", true}, {"dedicated", "", "NoExecute", true}, {"dedicated", "ml"}}) {
    EXPECT_TRUE(tolerates({each}, taint)) << each.key;
  }
  for (const Toleration& each : Tolerations{{"", "", "NoSchedule", true}, {"other", "", "", true}, {"dedicated", ""}}) {
    EXPECT_FALSE(tolerates({each}, taint)) << each.key;
  }
}

TEST_F(LookingFirst, ATaintedNodeAsksForNoSlotUntilTheTemplateToleratesIt) {
  node.taints = {{"repair", "", false}};
  EXPECT_FALSE(report_of(facts()).wants_slot);
  grant();
  EXPECT_FALSE(node.unschedulable);
  EXPECT_THAT(reason(), HasSubstr("repair:NoSchedule"));
  pool.target->facts.tolerations = {{"repair", "", "", true}};
  EXPECT_TRUE(deletes_pod(grant()));
}

TEST_F(LookingFirst, ATolerationThatRunsOutIsNotEnoughForATaintThatEndsPods) {
  pool.target->facts.tolerations = {{.key = "repair", .any_value = true, .for_a_time = true}};
  node.taints = {{"repair", "", true}};
  EXPECT_FALSE(grant().pod_write);
  EXPECT_THAT(reason(), HasSubstr("only for a time"));
}

TEST_F(LookingFirst, ANodeThatIsBeingDeletedWaitsWhateverIsTolerated) {
  pool.target->facts.tolerations = {{"", "", "", true}};
  for (const bool by_autoscaler : {false, true}) {
    node.deleting = !by_autoscaler;
    if (by_autoscaler) node.taints = {{"ToBeDeletedByClusterAutoscaler", "1", false}};
    EXPECT_FALSE(grant().pod_write);
    EXPECT_THAT(reason(), HasSubstr("being deleted"));
  }
}

TEST_F(LookingFirst, ANodeThatIsTaintedInFlightKeepsItsDriverAndGivesItsSlotBack) {
  run(samples::job("train"));
  grant();
  node.taints = {{"repair", "", false}};
  EXPECT_TRUE(settle().evict.empty());
  EXPECT_EQ(state(), "upgrade-required");
  EXPECT_FALSE(node.unschedulable || report_of(facts()).holds_slot);
  EXPECT_THAT(reason(), HasSubstr("repair"));
}

TEST_F(LookingFirst, ANodeThatTurnsNotReadyBeforeItsDriverIsTouchedDoesNotFail) {
  run(samples::job("train"));
  grant();
  node.ready = pod->ready = false;
  node.taints = {{"node.kubernetes.io/unreachable", "", false}};
  settle();
  EXPECT_EQ(state(), "upgrade-required");
}

TEST_F(LookingFirst, ANodeThatFailedWhileItWasLostIsClearedOnceIfItsDriverManagerFailsOnItsReturn) {
  const auto let_manager_fail = [this] {
    start_pod(false);
    pod->phase = Phase::pending;
    pod->restarts = 11;
  };
  run(samples::job("train"));
  grant();
  pod.reset();
  node.ready = false;
  node.taints = {{"node.kubernetes.io/unreachable", "", false}};
  settle();
  ASSERT_EQ(state(), "upgrade-failed");

  node.ready = true;
  node.taints.clear();
  let_manager_fail();
  EXPECT_EQ(settle().evict.size(), 1);
  workloads.clear();
  EXPECT_TRUE(deletes_pod(settle()));

  let_manager_fail();
  EXPECT_FALSE(settle().pod_write);
  EXPECT_EQ(state(), "upgrade-failed");
}

TEST_F(LookingFirst, NoDriverIsRemovedWhileThePoolsPodsAreRefused) {
  pool.pod_refusal = "exceeded quota";
  EXPECT_FALSE(grant().pod_write);
  EXPECT_EQ(reason(), "exceeded quota");
}

TEST_F(LookingFirst, ANodeThatWaitsForItsJobsGetsALostPodBackEvenIfThatWasCurrent) {
  aim("old", "1");
  driver.policy.wait_for = Selector();
  run(samples::job("train"));
  annotate({{annotation::upgrade_requested, "true"}});
  grant();
  ASSERT_EQ(state(), "wait-for-jobs-required");
  make_gated_pod();
  EXPECT_TRUE(writes_pod(settle(), PodWrite::Action::release));
}

TEST_F(LookingFirst, ATaintThatCameTooLateIsNamedAndItsRemovalHealsTheNode) {
  grant();
  pod.reset();
  node.taints = {{"repair", "", false}};
  settle();
  EXPECT_THAT(reason(), HasSubstr("repair"));
  now += 30min;
  settle();
  EXPECT_EQ(state(), "upgrade-failed");
  node.taints.clear();
  make_gated_pod();
  EXPECT_TRUE(writes_pod(settle(), PodWrite::Action::release));
}

TEST_F(LookingFirst, AGpuPodThatCannotBeEvictedFailsTheNodeBeforeAnythingIsTouched) {
  driver.policy.drain_enabled = true;
  Workload mirror = samples::job("inference");
  mirror.mirror = true;
  for (const Workload& fixed : {of_daemon_set("nvidia.com/gpu.present"), mirror}) {
    workloads = {samples::share(samples::job("train")), samples::share(fixed)};
    annotate({{annotation::retry, "true"}});
    const NodeStep step = grant();
    EXPECT_TRUE(!step.pod_write && step.evict.empty());
    EXPECT_EQ(state(), "upgrade-failed");
    EXPECT_THAT(reason(), HasSubstr(fixed.mirror ? "static pod" : "pod jobs/inference"));
  }
}

TEST_F(LookingFirst, DaemonSetsThatTheDriverManagerPausesAreLeftToIt) {
  pool.target->facts.eviction_label = "example.com/gpu-client";
  run(of_daemon_set("nvidia.com/gpu.deploy.client"));
  run(of_daemon_set("example.com/gpu-client"));
  EXPECT_TRUE(deletes_pod(grant()));
}

TEST_F(LookingFirst, AnyNvidiaDeviceCountsOnlyOnANodeForVirtualMachines) {
  Workload machine = samples::job("virt-launcher", false);
  machine.uses_nvidia_device = true;
  run(machine);
  EXPECT_TRUE(deletes_pod(grant()));
  operands = Operands::vm_vgpu;
  EXPECT_EQ(settle().evict.size(), 1);
}

TEST_F(LookingFirst, APodThatLandsAfterTheEvictionsGoesBeforeTheNewDriverStarts) {
  grant();
  make_gated_pod();
  run(samples::job("late"));
  const NodeStep evicting = settle();
  EXPECT_TRUE(evicting.evict.size() == 1 && !evicting.pod_write);
  workloads.clear();
  const NodeStep releasing = settle();
  EXPECT_TRUE(writes_pod(releasing, PodWrite::Action::release));
  EXPECT_EQ(releasing.read, PodRead::before_start);
}

TEST_F(LookingFirst, APodThatKeepsReturningFailsTheNodeWhichGetsItsOldDriverBack) {
  grant();
  make_gated_pod();
  run(samples::job("serve"));
  troubles.late_evictions = 2;
  const NodeStep step = settle();
  EXPECT_EQ(state(), "upgrade-failed");
  EXPECT_THAT(reason(), HasSubstr("keep returning in spite of the cordon: pod jobs/serve"));
  EXPECT_TRUE(writes_pod(step, PodWrite::Action::replace));
}

TEST_F(LookingFirst, APodThatLandsAfterTheGateWasLiftedIsFoundWhenTheDriverManagerFails) {
  grant();
  start_pod(false);
  run(samples::job("late"));
  pod->restarts = 11;
  node.unschedulable = false;
  EXPECT_EQ(settle().evict.size(), 1);
  workloads.clear();
  EXPECT_TRUE(deletes_pod(settle())) << "its restarts must not count against the driver";
}

TEST_F(LookingFirst, ADriverThatCannotStartUnderWorkloadsIsNotPutBackOnANodeInFlight) {
  pool.target->revisions.at("old").facts.keeps_modules = false;
  grant();
  make_gated_pod();
  run(samples::job("serve"));
  troubles.late_evictions = 2;
  EXPECT_FALSE(settle().pod_write);
  EXPECT_EQ(state(), "upgrade-failed");
}

TEST_F(LookingFirst, ANodeInFlightRemovesAnUnscheduledPodThatItsDaemonSetLeftBehind) {
  grant();
  make_gated_pod();
  Pod orphan = *pod;
  orphan.daemon_set = orphan.daemon_set_uid = "";
  start_pod(false);
  for (const bool gated : {true, false}) {
    if (!gated) orphan.scheduling_gates.clear();
    orphan.app = gated ? "p" : "another-pool";
    other_pods = {samples::share(orphan)};
    EXPECT_EQ(settle().pod_write.value().pod->uid, orphan.uid);
  }
}

TEST_F(LookingFirst, TheNewPodWaitsUntilTheOldOneHasEnded) {
  grant();
  pod->deleting = true;
  other_pods = {samples::share(*pod)};
  make_gated_pod();
  EXPECT_FALSE(settle().pod_write);
  other_pods.clear();
  EXPECT_TRUE(settle().pod_write);
}

TEST_F(LookingFirst, PodsThatCannotBeListedFailTheNodeInTheEnd) {
  node = next_step(facts(), {.now = now, .granted = true}).edit.applied();
  const auto state_after = [&](Duration time) {
    return next_step(facts(), {.now = now, .read_error = "no", .unreadable_for = time}).edit.state();
  };
  EXPECT_EQ(state_after(4min), UpgradeState::pod_deletion);
  EXPECT_EQ(state_after(5min), UpgradeState::failed);
}

TEST_F(LookingFirst, ARequestToRetryIsKeptUntilThereIsATemplateToTry) {
  grant();
  start_pod(false);
  now += 30min;
  settle();
  const auto target = std::exchange(pool.target, std::nullopt);
  annotate({{annotation::retry, "true"}});
  settle();
  pool.target = target;
  EXPECT_TRUE(deletes_pod(settle()));
}

}  // namespace

}  // namespace gpufleet::rules
