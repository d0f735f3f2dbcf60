#include "tests/unit/rules/one_node.hpp"

#include "rules/model/loaded_driver.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;

/// A node that waits for an upgrade, and loses its driver pod.
class Unadmitted : public OneNode {
 protected:
  using Action = PodWrite::Action;

  Unadmitted() {
    aim("new", "2");
    settle();
  }
  void never_had_a_driver() { node = samples::gpu_node("n"); }
};

TEST_F(Unadmitted, ItGetsTheTemplateThatItRanAndKeepsItsPlaceInTheQueue) {
  run(samples::job("train"));
  writes = 0;
  pod.reset();
  settle();
  make_gated_pod();
  pod->node = "n";
  const NodeStep step = settle();
  ASSERT_TRUE(writes_pod(step, Action::replace));
  const Json& body = step.pod_write->body;
  EXPECT_EQ(body["spec"]["containers"][0]["image"], "old");
  EXPECT_EQ(body["spec"]["nodeName"], "n");
  EXPECT_EQ(body["metadata"]["labels"][label::revision_hash], "old");
  EXPECT_EQ(body["metadata"]["ownerReferences"][0]["uid"], "ds-p");
  EXPECT_EQ(writes, 0);
}

TEST_F(Unadmitted, WithNoGpuWorkloadItTakesTheNewestUnlessAPolicyCoversIt) {
  run(samples::job("web", false));
  make_gated_pod();
  driver.limits.covered = true;
  EXPECT_TRUE(writes_pod(settle(), Action::replace));
  driver.limits.covered = false;
  EXPECT_TRUE(writes_pod(settle(), Action::release));
  start_pod(false);
  settle();
  EXPECT_EQ(state(), "") << "it is not done before its driver works";
  pod->ready = true;
  settle();
  EXPECT_EQ(state(), "upgrade-done");
}

TEST_F(Unadmitted, WithNoDriverToFollowItKeepsItsTemplate) {
  make_gated_pod();
  has_driver = false;
  EXPECT_TRUE(writes_pod(settle(), Action::replace));
}

TEST_F(Unadmitted, WithAutoUpgradeOffItTakesTheNewestWhateverRunsThere) {
  run(samples::job("train"));
  driver.policy.auto_upgrade = false;
  make_gated_pod();
  EXPECT_TRUE(writes_pod(settle(), Action::release));
}

TEST_F(Unadmitted, AGatedPodOfATemplateThatWasReplacedSinceNeverStarts) {
  make_gated_pod();
  aim("newer", "3");
  EXPECT_TRUE(deletes_pod(settle()));
}

TEST_F(Unadmitted, IfItsRevisionIsGoneItsPodWaitsForASlotAndTheEvictions) {
  run(samples::job("train"));
  pool.target->revisions.clear();
  make_gated_pod();
  EXPECT_FALSE(settle().pod_write);
  ASSERT_TRUE(report_of(facts()).wants_slot);
  EXPECT_EQ(grant().evict.size(), 1);
  workloads.clear();
  EXPECT_TRUE(writes_pod(settle(), Action::release));
}

TEST_F(Unadmitted, ACurrentPodThatCannotLoadItsModulesStillNeedsTheFullFlow) {
  run(samples::job("train"));
  start_pod(false);
  settle();
  EXPECT_EQ(state(), "upgrade-required");
  EXPECT_EQ(grant().evict.size(), 1);
}

TEST_F(Unadmitted, AfterItsDriverIsDeletedTheNextOneWaitsUntilItsWorkloadsHaveGone) {
  run(samples::job("train"));
  pod.reset();
  hand_to_team();
  settle();
  EXPECT_EQ(node.labels.get(label::pool), "p");
  EXPECT_TRUE(report_of(facts()).wants_slot);
  workloads.clear();
  settle();
  EXPECT_EQ(node.labels.get(label::pool), "q");
  EXPECT_FALSE(node.annotations.has(annotation::needs_slot));
}

TEST_F(Unadmitted, AfterItsDriverIsDeletedOneWithTheSameDigestStartsAtOnce) {
  run(samples::job("train"));
  pod.reset();
  hand_to_team();
  aim("team", "1");
  settle();
  EXPECT_EQ(node.labels.get(label::pool), "q");
}

TEST_F(Unadmitted, OnItsWayToAnotherDriverItWaitsForThePodOfItsOwn) {
  run(samples::job("train"));
  pod.reset();
  former = samples::share(pool);
  hand_to_team();
  settle();
  EXPECT_EQ(node.labels.get(label::pool), "p");
}

TEST_F(Unadmitted, OneThatNeverHadADriverTriesAnotherWithNoSlot) {
  never_had_a_driver();
  pod->ready = false;
  pod->unready_version = 7;
  const NodeStep step = settle();
  ASSERT_TRUE(deletes_pod(step));
  EXPECT_EQ(step.pod_write->body["preconditions"]["resourceVersion"], "7") << "it may become ready meanwhile";
  EXPECT_FALSE(node.unschedulable || report_of(facts()).wants_slot);
}

TEST_F(Unadmitted, OneThatUpstreamCalledDoneIsNotTakenForSuchANode) {
  never_had_a_driver();
  pod->ready = false;
  label({{label::upgrade_state, "upgrade-done"}});
  EXPECT_FALSE(settle().pod_write);
  EXPECT_TRUE(report_of(facts()).wants_slot);
}

TEST_F(Unadmitted, OneThatNeverHadADriverNeedsASlotUnderWorkloadsButHoldsNoneWhenItFails) {
  never_had_a_driver();
  pod->ready = false;
  run(samples::job("train"));
  EXPECT_FALSE(settle().pod_write);
  EXPECT_EQ(grant().evict.size(), 1);
  workloads.clear();
  settle();
  start_pod(false);
  now += 30min;
  settle();
  EXPECT_FALSE(node.unschedulable || report_of(facts()).holds_slot);
}

TEST_F(Unadmitted, ARebootIntoAnotherSystemUnloadsItsDriver) {
  hand_to_team();
  pool.key = {"ubuntu", "24.04"};
  label({{label::os_version, "24.04"}});
  settle();
  EXPECT_FALSE(node.annotations.has(annotation::loaded));
}

TEST_F(Unadmitted, APodThatTakesItsTimeToEndCausesNoWarning) {
  pod->deleting = true;
  EXPECT_FALSE(next_step(facts(), {.now = now, .undecided_for = undecided_patience}).event);
}

TEST_F(Unadmitted, ARefusalOfItsPodIsItsReason) {
  run(samples::job("train"));
  make_gated_pod();
  troubles.pod_refusal = "the answer is no";
  EXPECT_TRUE(settle().pod_write);
  EXPECT_EQ(reason(), troubles.pod_refusal);
  EXPECT_TRUE(report_of(facts()).wants_slot) << "no other way to a driver is left";
}

TEST_F(Unadmitted, NoPodIsMadeThatATaintWouldEndAtOnce) {
  run(samples::job("train"));
  node.taints = {{"dedicated", "", true}};
  pool.target->facts.tolerations = {{"dedicated", "", "", true}};
  make_gated_pod();
  EXPECT_FALSE(settle().pod_write);
  EXPECT_TRUE(report_of(facts()).wants_slot);
}

TEST_F(Unadmitted, AFailingDriverManagerUnderWorkloadsShowsADriverThatWasNeverSeen) {
  never_had_a_driver();
  run(samples::job("train"));
  start_pod(false);
  pod->phase = Phase::pending;
  settle();
  EXPECT_FALSE(report_of(facts()).wants_slot);
  pod->restarts = 1;
  settle();
  EXPECT_EQ(grant().evict.size(), 1);
}

TEST_F(Unadmitted, AnOrphanThatHasEndedIsRemoved) {
  pod->daemon_set = pod->daemon_set_uid = "";
  pod->phase = Phase::finished;
  pod->ready = false;
  EXPECT_TRUE(deletes_pod(settle()));
  EXPECT_FALSE(node.unschedulable);
}

TEST_F(Unadmitted, AnOrphanThatCrashesOnANodeOfAnotherPoolIsRemoved) {
  pod->daemon_set = pod->daemon_set_uid = "";
  pod->app = "former";
  pod->ready = false;
  pod->trouble = "CrashLoopBackOff";
  label({{label::pool, "former"}});
  EXPECT_FALSE(settle().pod_write);
  label({{label::pool, "p"}});
  EXPECT_TRUE(deletes_pod(settle()));
}

TEST_F(Unadmitted, UpgradeDoneDoesNotVouchForAPodWhoseDriverManagerFails) {
  never_had_a_driver();
  label({{label::upgrade_state, "upgrade-done"}, {label::pool, "p"}});
  run(samples::job("train"));
  start_pod(false);
  pod->phase = Phase::pending;
  settle();
  EXPECT_FALSE(node.annotations.has(annotation::loaded) || report_of(facts()).wants_slot);
  pod->restarts = 3;
  settle();
  EXPECT_EQ(grant().evict.size(), 1);
}

TEST(StoredFormats, ALoadedDriverIsItsRevisionAndItsDigest) {
  EXPECT_EQ(LoadedDriver::parse("5d8f7c9b4@886542011"), (LoadedDriver{"5d8f7c9b4", "886542011"}));
  EXPECT_FALSE(LoadedDriver::parse("something else"));
}

}  // namespace

}  // namespace gpufleet::rules
