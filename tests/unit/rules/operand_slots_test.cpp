#include "rules/upgrade/mig_layout.hpp"
#include "tests/unit/rules/one_node.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Blame = NodeReport::Blame;

constexpr const char* deploy_toolkit_label = "nvidia.com/gpu.deploy.container-toolkit";

/// The node also runs revision "t1" of a rolled toolkit, a validator and a MIG manager.
class OperandSlots : public OneNode {
 protected:
  OperandSlots() {
    has_validator = true;
    driver.spec_hash = "spec";
    label({{label::deploy_mig_manager, "true"}, {label::mig_config, "all-disabled"}, {label::mig_state, "success"}});
    aim_toolkit("t1");
    start_toolkit();
    start_validator();
    complete = [this](NodeFacts& made) {
      for (const auto& other : {toolkit_pod, validator_pod}) {
        if (other) made.pods.push_back(samples::share(*other));
      }
      made.assignment.stack = samples::share(OperandsView{.has_mig_manager = true});
      made.assignment.rolled = samples::share(RolledView{{toolkit}, samples::share(stand_in)});
      if (!has_driver) made.assignment.pool = nullptr;
      made.assignment.leave_unchanged = !has_driver;
    };
    settle();
  }

  void aim_toolkit(const std::string& revision) {
    Target target{.current = {RevisionHash(revision)}, .outdated = {"t1", "t2", "t3"}};
    target.outdated.erase(RevisionHash(revision));
    toolkit.target = target;
    driver.operands_hash = stand_in.operands_hash = TemplateHash(revision);
  }

  void start_toolkit(bool ready = true) {
    toolkit_pod = Pod{.name = "toolkit",
                      .uid = "toolkit-" + std::to_string(++pods_started),
                      .role = Pod::Role::operand,
                      .scheduled = true,
                      .daemon_set_uid = toolkit.uid,
                      .revision_hash = *toolkit.target->current.begin(),
                      .phase = Phase::running,
                      .ready = ready};
  }

  void start_validator(bool ready = true) {
    validator_pod = Pod{.name = "validator",
                        .uid = "validator-" + std::to_string(++pods_started),
                        .role = Pod::Role::validator,
                        .ready = ready};
  }

  void use_host_driver() {
    has_driver = false;
    pod.reset();
    label({{label::upgrade_state, ""}, {label::pool, ""}});
  }

  static std::string deleted(const NodeStep& step) { return deletes_pod(step) ? step.pod_write->pod->name : ""; }

  /// From the deletion of the toolkit pod to the end of the slot.
  void finish_toolkit() {
    start_toolkit();
    ASSERT_EQ(deleted(settle()), "validator");
    start_validator();
    settle();
  }

  void report_lasting_success() {
    label({{label::mig_state, "success"}});
    start_validator();
    settle();
    now += layout_success_lasts;
    settle();
  }

  std::string_view layout() const { return node.labels.get(label::mig_config); }

  RolledSet toolkit{.operand = "toolkit", .uid = "ds-toolkit", .node_selector = {{deploy_toolkit_label, "true"}}};
  DriverView stand_in{.id = cluster_policy_driver, .spec_hash = "none"};
  std::optional<Pod> toolkit_pod;
  std::optional<Pod> validator_pod;
};
using MigLayouts = OperandSlots;

TEST_F(OperandSlots, AToolkitRestartsOnlyOnAClearedNodeThatHoldsASlotAndIsValidatedAfresh) {
  run(samples::job("train"));
  aim_toolkit("t2");
  EXPECT_EQ(deleted(settle()), "");
  EXPECT_EQ(state(), "upgrade-required");
  EXPECT_TRUE(report_of(facts()).wants_slot && !node.unschedulable);

  const NodeStep clearing = grant();
  EXPECT_TRUE(node.unschedulable && clearing.evict.size() == 1 && !clearing.pod_write);
  workloads.clear();
  EXPECT_EQ(deleted(settle()), "toolkit");
  start_toolkit(false);
  EXPECT_EQ(deleted(settle()), "");
  EXPECT_EQ(state(), "pod-restart-required");
  finish_toolkit();
  EXPECT_EQ(state(), "upgrade-done");
  EXPECT_TRUE(!node.unschedulable && report_of(facts()).is_sound());
  EXPECT_THAT(events, ElementsAre("OperandUpgraded"));
}

TEST_F(OperandSlots, ADriverAToolkitAndALayoutShareOneCordonAndNoneRestartsInPlace) {
  run(samples::job("train"));
  aim("cosmetic", "1");
  aim_toolkit("t2");
  label({{label::mig_request, "all-1g.10gb"}});
  EXPECT_EQ(grant().evict.size(), 1U);
  workloads.clear();
  EXPECT_EQ(deleted(settle()), "driver");
  start_pod();
  EXPECT_EQ(deleted(settle()), "toolkit");
  EXPECT_EQ(layout(), "all-disabled");
  start_toolkit();
  settle();
  EXPECT_TRUE(layout() == "all-1g.10gb" && node.unschedulable);
  report_lasting_success();
  EXPECT_EQ(state(), "upgrade-done");
  EXPECT_THAT(events, ElementsAre("DriverUpgraded"));
}

TEST_F(OperandSlots, AToolkitThatArrivesDuringARestartInPlaceWaitsForTheEvictions) {
  run(samples::job("train"));
  aim("cosmetic", "1");
  ASSERT_EQ(deleted(grant()), "driver");
  aim_toolkit("t2");
  start_pod();
  const NodeStep step = settle();
  EXPECT_TRUE(step.evict.size() == 1 && !step.pod_write);
}

TEST_F(OperandSlots, ADriverThatArrivesMeanwhileIsTakenInTheSameSlot) {
  aim_toolkit("t2");
  ASSERT_EQ(deleted(grant()), "toolkit");
  start_toolkit();
  aim("new", "2");
  EXPECT_EQ(deleted(settle()), "driver");
  EXPECT_EQ(report_of(facts()).blame, Blame::driver);
}

TEST_F(OperandSlots, WithoutAutoUpgradeTheToolkitIsRolledAndAnOutdatedDriverStays) {
  driver.policy.auto_upgrade = false;
  aim("new", "2");
  annotate({{annotation::upgrade_requested, "true"}});
  aim_toolkit("t2");
  ASSERT_EQ(deleted(grant()), "toolkit");
  finish_toolkit();
  EXPECT_TRUE(state().empty() && !node.unschedulable && report_of(facts()).is_sound());
  EXPECT_TRUE(node.annotations.is_true(annotation::upgrade_requested));
}

TEST_F(OperandSlots, ANodeThatNoDriverServesTakesASlotOfTheStandIn) {
  use_host_driver();
  aim_toolkit("t2");
  EXPECT_TRUE(report_of(facts()).wants_slot && report_of(facts()).expected);
  ASSERT_EQ(deleted(grant()), "toolkit");
  EXPECT_EQ(upgrade_record_of(node).slot, cluster_policy_driver);
  finish_toolkit();
  EXPECT_TRUE(state().empty() && !node.unschedulable && report_of(facts()).settled);
}

TEST_F(OperandSlots, AToolkitThatFailsAfterANewDriverIsNoFailureOfTheDriverAndARevertHealsIt) {
  aim("new", "2");
  aim_toolkit("t2");
  grant();
  start_pod();
  ASSERT_EQ(deleted(settle()), "toolkit");
  start_toolkit(false);
  toolkit_pod->trouble = "ImagePullBackOff";
  pod->ready = false;  // as when the container runtime is down
  now += 30min;
  settle();
  EXPECT_EQ(state(), "upgrade-failed");
  EXPECT_THAT(reason(), HasSubstr("toolkit pod toolkit to become ready (ImagePullBackOff)"));
  EXPECT_EQ(report_of(facts()).blame, Blame::operands);

  pod->ready = true;
  aim_toolkit("t1");
  ASSERT_EQ(deleted(settle()), "toolkit");
  finish_toolkit();
  EXPECT_EQ(state(), "upgrade-done");
}

TEST_F(OperandSlots, AToolkitThatTheDriverManagerRestartedIsAwaitedAndBlamed) {
  aim("new", "2");
  grant();
  label({{deploy_toolkit_label, "paused-for-driver-upgrade"}});
  toolkit_pod.reset();
  aim_toolkit("t2");
  start_pod();
  settle();
  EXPECT_EQ(state(), "pod-restart-required");
  start_toolkit();
  start_validator(false);
  settle();
  now += 10min;
  settle();
  EXPECT_EQ(state(), "upgrade-failed");
  EXPECT_EQ(report_of(facts()).blame, Blame::operands);
}

TEST_F(OperandSlots, ACrashLoopFailsTheNodeAndOnlyARetryReplacesThePodAgain) {
  aim_toolkit("t2");
  grant();
  start_toolkit(false);
  toolkit_pod->restarts = 11;
  EXPECT_EQ(deleted(settle()), "");
  EXPECT_EQ(state(), "upgrade-failed");
  EXPECT_THAT(events, ElementsAre("OperandUpgradeFailed"));
  annotate({{annotation::retry, "true"}});
  EXPECT_EQ(deleted(settle()), "toolkit");
}

TEST_F(OperandSlots, APodThatWasAboutToGoStaysWhereNoNewOneCouldStart) {
  aim_toolkit("t2");
  ASSERT_EQ(deleted(grant()), "toolkit");
  node.taints = {{"repair"}};
  toolkit.target.reset();
  EXPECT_NE(deleted(settle()), "toolkit") << "while its DaemonSet takes another template";
  aim_toolkit("t1");
  EXPECT_NE(deleted(settle()), "toolkit") << "after a revert";
}

TEST_F(OperandSlots, AValidatorThatCameBeforeTheNewPodWasReadyDoesNotCount) {
  aim_toolkit("t2");
  validator_pod.reset();
  ASSERT_EQ(deleted(grant()), "toolkit");
  start_validator();
  start_toolkit();
  EXPECT_EQ(deleted(settle()), "validator");
  start_validator();
  settle();
  EXPECT_EQ(state(), "upgrade-done");
}

TEST_F(OperandSlots, ARetryStartsADriverOnTrialOnlyWhereTheProvenOneDoesNotWork) {
  aim_toolkit("t2");
  grant();
  start_toolkit(false);
  toolkit_pod->restarts = 11;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  aim("new", "2");
  pool.target->revisions.at("old").facts = {.hash = "old", .digest = "1"};
  pool.on_trial = true;
  pool.proven = "old";
  driver.spec_hash = "later";

  annotate({{annotation::retry, "true"}});
  EXPECT_EQ(deleted(settle()), "toolkit");
  start_toolkit(false);
  toolkit_pod->restarts = 11;
  pod->ready = false;
  EXPECT_EQ(deleted(settle()), "");
  ASSERT_EQ(state(), "upgrade-failed");
  annotate({{annotation::retry, "true"}});
  EXPECT_EQ(deleted(settle()), "driver");
}

TEST_F(OperandSlots, ADriverPodThatCannotReloadIsNamedAndCostsNoWorkload) {
  aim_toolkit("t2");
  grant();
  start_toolkit(false);
  run(samples::job("train"));
  start_pod(false);
  pod->phase = Phase::pending;
  pod->restarts = 1;
  EXPECT_TRUE(settle().evict.empty());
  EXPECT_EQ(reason(),
            "waiting for the new toolkit pod to become ready, while the driver manager of pod driver keeps failing");
}

TEST_F(OperandSlots, ANodeWaitsWithNoSlotWhereTheNewPodCouldNotStartOrTheDriverIsBroken) {
  aim_toolkit("t2");
  node.taints = {{"repair"}};
  grant();
  EXPECT_THAT(reason(), HasSubstr("a new toolkit pod could not start"));
  node.taints.clear();
  pod->ready = false;
  grant();
  EXPECT_THAT(reason(), HasSubstr("wait for a ready driver pod"));
  EXPECT_FALSE(node.unschedulable || report_of(facts()).wants_slot);
}

TEST_F(OperandSlots, ATaintThatArrivesInFlightSendsTheNodeBackToTheQueueWithItsPod) {
  run(samples::job("train"));
  aim_toolkit("t2");
  grant();
  node.taints = {{"repair"}};
  EXPECT_EQ(deleted(settle()), "");
  EXPECT_TRUE(state() == "upgrade-required" && !node.unschedulable);
}

TEST_F(OperandSlots, APodThatHasNeverStartedGoesWithoutASlot) {
  toolkit_pod->ready = false;
  toolkit_pod->phase = Phase::pending;
  toolkit_pod->unready_version = 7;
  aim_toolkit("t2");
  const NodeStep step = settle();
  ASSERT_EQ(deleted(step), "toolkit");
  EXPECT_EQ(text_at(step.pod_write->body, {"preconditions", "resourceVersion"}), "7");
  EXPECT_FALSE(report_of(facts()).wants_slot);
}

TEST_F(OperandSlots, ARollbackOfTheDriverCarriesNoToolkitAlong) {
  driver.revision.rolled_back = pool.rolled_back = true;
  aim("proven", "0");
  aim_toolkit("t2");
  ASSERT_EQ(deleted(grant()), "driver");
  start_pod();
  EXPECT_EQ(deleted(settle()), "");
  EXPECT_EQ(state(), "upgrade-done");
  EXPECT_THAT(reason(), HasSubstr("stays while driver main is rolled back"));
}

TEST_F(OperandSlots, AToolkitWaitsForTheEndOfADriversRevert) {
  driver.revision.reverted = driver.revision.reverting = true;
  aim_toolkit("t2");
  EXPECT_EQ(deleted(grant()), "");
  EXPECT_THAT(reason(), HasSubstr("stays while driver main is being reverted"));
  driver.revision.reverting = false;
  EXPECT_EQ(deleted(grant()), "toolkit");
}

TEST_F(OperandSlots, ANodeThatABrokenToolkitFailsDuringARevertGetsTheMendedOne) {
  driver.revision.reverted = driver.revision.reverting = true;
  aim("proven", "0");
  grant();
  start_pod();
  start_validator(false);
  settle();
  aim_toolkit("t2");
  EXPECT_EQ(deleted(settle()), "");
  now += driver.limits.validation_timeout + 1s;
  ASSERT_EQ(deleted(settle()), "toolkit");
  finish_toolkit();
  EXPECT_EQ(state(), "upgrade-done");
}

TEST_F(OperandSlots, ANodeThatTheBadDriverFailedTakesNoToolkitOnItsWayBack) {
  aim("bad", "9");
  grant();
  start_pod();
  start_validator(false);
  settle();
  now += driver.limits.validation_timeout + 1s;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  driver.revision.reverted = driver.revision.reverting = true;
  aim("proven", "0");
  aim_toolkit("t2");
  ASSERT_EQ(deleted(settle()), "driver");
  start_pod();
  start_validator();
  EXPECT_EQ(deleted(settle()), "");
  EXPECT_EQ(state(), "upgrade-done");
}

TEST_F(MigLayouts, ALayoutIsSetOnAClearedNodeAndNoEarlierSuccessCounts) {
  run(samples::job("train"));
  label({{label::mig_request, "all-1g.10gb"}});
  settle();
  EXPECT_EQ(state(), "upgrade-required");
  EXPECT_EQ(grant().evict.size(), 1U);
  EXPECT_EQ(layout(), "all-disabled");
  workloads.clear();
  settle();
  EXPECT_TRUE(layout() == "all-1g.10gb" && !node.labels.has(label::mig_state));
  EXPECT_TRUE(report_of(facts()).spec_hash.empty()) << "it would count as a canary";

  // The manager ends a run for the layout before, and then turns to this one.
  label({{label::mig_state, "success"}});
  EXPECT_EQ(settle().wake_at, now + layout_success_lasts);
  now += 5s;
  label({{label::mig_state, "pending"}});
  settle();
  now += 1min;
  label({{label::mig_state, "success"}});
  settle();
  EXPECT_EQ(state(), "pod-restart-required");
  report_lasting_success();
  EXPECT_TRUE(state() == "upgrade-done" && !node.unschedulable);
  EXPECT_THAT(events, ElementsAre("MIGLayoutApplied"));
}

TEST_F(MigLayouts, AFailureKeepsTheNodeUntilARetryAnotherLayoutOrTheEndOfTheRequest) {
  const auto fail = [this] {
    label({{label::mig_state, "failed"}});
    settle();
    ASSERT_EQ(state(), "upgrade-failed");
  };
  label({{label::mig_request, "wrong"}});
  grant();
  fail();
  EXPECT_THAT(reason(), HasSubstr("the layout wrong has failed"));
  EXPECT_EQ(report_of(facts()).blame, Blame::nothing);

  annotate({{annotation::retry, "true"}});
  EXPECT_EQ(next_step(facts(), {.now = now}).edit.label(label::mig_config), "") << "the manager acts only on a change";
  settle();
  EXPECT_TRUE(layout() == "wrong" && state() == "pod-restart-required");
  fail();

  label({{label::mig_request, "other"}});
  settle();
  EXPECT_TRUE(layout() == "other" && state() == "pod-restart-required");
  fail();

  label({{label::mig_request, ""}});
  start_validator();
  settle();
  EXPECT_TRUE(state() == "upgrade-done" && !node.unschedulable);
}

TEST_F(MigLayouts, ASilentManagerFailsTheNodeAndALateSuccessReleasesIt) {
  label({{label::mig_request, "all-1g.10gb"}});
  grant();
  label({{label::mig_request, ""}});
  now += 30min;
  settle();
  EXPECT_EQ(state(), "upgrade-failed");
  EXPECT_THAT(reason(), HasSubstr("after 30m"));
  report_lasting_success();
  EXPECT_EQ(state(), "upgrade-done");
}

TEST_F(MigLayouts, WithNoManagerTheNodeTakesNoSlotAndSaysWhy) {
  label({{label::deploy_mig_manager, "false"}, {label::mig_request, "all-1g.10gb"}});
  grant();
  EXPECT_TRUE(state() == "upgrade-done" && layout() == "all-disabled" && !report_of(facts()).wants_slot);
  EXPECT_THAT(reason(), HasSubstr("no MIG manager runs on the node"));
  label({{label::mig_request, ""}});
  settle();
  EXPECT_EQ(reason(), "");
}

TEST_F(MigLayouts, TheRequestMeansNothingUnlessOperandsAreManaged) {
  complete = nullptr;
  settle();
  writes = 0;
  label({{label::mig_request, "all-1g.10gb"}});
  grant();
  EXPECT_EQ(writes, 0);
}

TEST(StoredFormats, TheRecordOfASlotForOperandsOpensWhole) {
  const std::string stored =
      R"({"failure":"layout","layout":"all-1g.10gb","layoutReported":"2030-01-31T22:01:00Z","mode":"full",)"
      R"("operands":["mps","toolkit"],"operandsOnly":true,"operandsRevision":"h","replacingOperand":"u",)"
      R"("since":"2030-01-31T22:00:00Z","slot":"main","staleValidator":"v"})";
  EXPECT_EQ(UpgradeRecord::parse(stored).value().text(), stored);
}

}  // namespace
}  // namespace gpufleet::rules
