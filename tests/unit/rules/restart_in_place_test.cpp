#include "tests/unit/rules/one_node.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;

class RestartingInPlace : public OneNode {
 protected:
  RestartingInPlace() {
    run(samples::job("train"));
    aim("cosmetic", "1");
  }
};

TEST_F(RestartingInPlace, ReadsNoPodsAndEvictsNone) {
  const NodeStep deleting = grant();
  EXPECT_TRUE(deletes_pod(deleting) && deleting.read == PodRead::none && node.unschedulable);
  make_gated_pod();
  const NodeStep releasing = settle();
  EXPECT_TRUE(writes_pod(releasing, PodWrite::Action::release) && releasing.read == PodRead::none);
}

TEST_F(RestartingInPlace, ClearsTheNodeIfItsNewPodHasAnotherDigest) {
  grant();
  aim("real", "2");
  make_gated_pod();
  const NodeStep step = settle();
  EXPECT_FALSE(step.pod_write);
  EXPECT_EQ(step.evict.size(), 1);
}

TEST_F(RestartingInPlace, ClearsTheNodeIfAnotherDigestTurnsOutToHaveBeenLoaded) {
  grant();
  make_gated_pod();
  annotate({{annotation::loaded, "real@2"}});
  const NodeStep step = settle();
  EXPECT_FALSE(step.pod_write);
  EXPECT_EQ(step.evict.size(), 1);
}

TEST_F(RestartingInPlace, IsNoWayBackFromAPodOfAnotherDigestThatMayHaveStarted) {
  workloads.clear();
  aim("real", "2");
  pool.target->outdated.insert("old");
  ASSERT_TRUE(deletes_pod(grant()));
  make_gated_pod();
  pod->scheduling_gates.clear();
  settle();
  run(samples::job("late"));
  aim("old", "1");
  const NodeStep step = settle();
  EXPECT_FALSE(step.pod_write);
  EXPECT_EQ(step.evict.size(), 1);
}

TEST_F(RestartingInPlace, FallsBackToTheFullFlowAfterItsPodHasCrashed) {
  grant();
  start_pod(false);
  pod->restarts = 11;
  EXPECT_EQ(settle().wake_at, now + 30s);
  EXPECT_EQ(state(), "upgrade-failed");
  now += 30s;
  EXPECT_EQ(settle().evict.size(), 1);
  workloads.clear();
  EXPECT_TRUE(deletes_pod(settle())) << "as the old pod has its restarts";
}

TEST_F(RestartingInPlace, IsNotTriedAgainByARevertOnceItHasFailed) {
  grant();
  start_pod(false);
  now += 30min;
  EXPECT_TRUE(settle().evict.empty());
  aim("old", "1");
  make_gated_pod();
  EXPECT_EQ(settle().evict.size(), 1);
}

TEST_F(RestartingInPlace, IsTriedAgainIfNoPodEverCame) {
  grant();
  pod.reset();
  now += 30min;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  aim("cure", "1");
  make_gated_pod();
  EXPECT_TRUE(writes_pod(settle(), PodWrite::Action::release));
}

TEST_F(RestartingInPlace, LetsItsPodBecomeReadyBeforeAFurtherCosmeticChange) {
  grant();
  start_pod(false);
  settle();
  aim("again", "1");
  const NodeStep waiting = settle();
  EXPECT_TRUE(!waiting.pod_write && waiting.evict.empty());
  pod->ready = true;
  EXPECT_TRUE(deletes_pod(settle()));
}

TEST_F(RestartingInPlace, IsNotForAPodThatHasNeverBeenReady) {
  start_pod(false);
  aim("again", "1");
  EXPECT_EQ(grant().evict.size(), 1);
}

TEST_F(RestartingInPlace, IsTurnedOffByAPolicy) {
  driver.limits.restart_in_place = false;
  EXPECT_EQ(grant().evict.size(), 1);
}

}  // namespace

}  // namespace gpufleet::rules
