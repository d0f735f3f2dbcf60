#include "tests/unit/rollout/world.hpp"

namespace gpufleet::rules::rollout {
namespace {

using namespace std::chrono_literals;

class Stages : public testing::Test, public World {
 protected:
  /// Eight nodes that need the revision "new". Returns the first that start.
  Names begin(const std::string& spec, std::int64_t max_parallel = 0) {
    add_driver("a", "xxxxxxxx", max_parallel);
    govern(spec);
    step();
    release("a", "new");
    return step();
  }
};
using Failures = Stages;

constexpr const char* two_canaries = R"({"stages": [{"nodes": 2, "soak": "1h"}]})";

TEST_F(Stages, AreCumulativeAndASoakBeginsWhenTheLastNodeIsDone) {
  ASSERT_EQ(begin(R"({"stages": [{"nodes": 2, "soak": "1h"}, {"nodes": "50%"}]})"), (Names{"a-0", "a-1"}));
  finish("a-0");
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(blocks(), Names{"Budget 6"});
  now += 10min;
  finish("a-1");
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(blocks(), Names{"Soaking 6"});
  ASSERT_EQ(wake, now + 1h);
  now += 1h - 1ms;
  EXPECT_EQ(step(), Names{});
  now += 1ms;
  EXPECT_EQ(step(), (Names{"a-2", "a-3"}));
  EXPECT_EQ(status().stage, "2/3");
  finish(Names{"a-2", "a-3"});
  finish(step());
  step();
  EXPECT_EQ(status().phase, RolloutPhase::idle);
  EXPECT_EQ(status().nodes.settled, 8);
  EXPECT_EQ(events, (Names{"Soaking", "RolloutFinished"}));
  EXPECT_EQ(wake, std::nullopt);
}

TEST_F(Stages, ARestartKeepsTheSoakAndWritesNothing) {
  finish(begin(two_canaries));
  step();
  const auto until = wake;
  const int before = writes;
  now += 20min;
  restart();
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(wake, until);
  EXPECT_EQ(writes, before);
}

TEST_F(Stages, CanariesThatFinishedUnrecordedStillCountAfterARestart) {
  finish(begin(two_canaries));
  restart();
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(blocks(), Names{"Soaking 6"});
}

TEST_F(Stages, KnowTheirCanariesEvenIfNoStatusWasEverStored) {
  server_up = false;
  finish(begin(two_canaries));
  restart();
  EXPECT_EQ(step(), Names{});
  server_up = true;
  step();
  EXPECT_EQ(blocks(), Names{"Soaking 6"});
}

TEST_F(Stages, ADriverIsLookedAtOnlyUntilItsRolloutHasEndedAndIsStored) {
  add_driver("idle", "xx");
  const Names all = begin("{}");
  ASSERT_EQ(all.size(), 8U);
  EXPECT_THAT(group->active_drivers(), testing::ElementsAre(&group->drivers().at("a")));
  finish(all);
  server_up = false;
  EXPECT_THAT(group->decide(now).to_store, testing::ElementsAre("fleet"));
  EXPECT_THAT(group->decide(now).to_store, testing::IsEmpty()) << "it is asked for once";
  EXPECT_EQ(group->active_drivers().size(), 1U);
  server_up = true;
  step();
  EXPECT_THAT(group->active_drivers(), testing::IsEmpty());
}

TEST_F(Stages, ANewDriverCostsNoStatusWriteOfItsOwnWhileAllItsNodesRunIt) {
  govern(two_canaries);
  step();
  add_driver("new", "xx");
  EXPECT_THAT(group->decide(now).to_store, testing::IsEmpty());
  EXPECT_EQ(group->status("fleet", now).value().driver("new")->progress.proof, Proof::finished);
  edit_report("new-0", [](NodeReport& report) { report.settled = false; });
  EXPECT_THAT(group->decide(now).to_store, testing::ElementsAre("fleet"));
}

TEST_F(Stages, TheProofOfASpecThatCouldBeRolledBackIsStoredAtOnce) {
  govern(two_canaries);
  step();
  add_driver("adopted", "xx");
  edit_driver("adopted", [](DriverView& driver) { driver.revision.can_roll_back = true; });
  EXPECT_THAT(group->decide(now).to_store, testing::ElementsAre("fleet"));
}

TEST_F(Stages, NodesThatJoinAreNoCanaries) {
  ASSERT_EQ(begin(two_canaries, 1), Names{"a-0"});
  for (const char* name : {"late-0", "late-1"}) add_node("a", name);
  step();
  restart();
  finish("a-0");
  EXPECT_EQ(step(), Names{"a-1"});
}

TEST_F(Stages, ANodeThatFinishesAnEarlierRevisionIsNoCanary) {
  ASSERT_EQ(begin(two_canaries).size(), 2U);
  release("a", "newer");
  EXPECT_EQ(step(), Names{});
  finish("a-0");
  step();
  EXPECT_EQ(status().drivers.at(0).progress.upgraded, 0);
}

TEST_F(Stages, ASoakGoesOnWhileACanaryIsBroken) {
  finish(begin(two_canaries));
  step();
  edit_report("a-0", [](NodeReport& report) { report.settled = false; });
  now += 2h;
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(blocks(), Names{"Unhealthy 6"});
  edit_report("a-0", [](NodeReport& report) { report.settled = true; });
  EXPECT_EQ(step().size(), 6U);
}

TEST_F(Stages, AnApprovalServesOneStageOfOneRollout) {
  finish(begin(R"({"stages": [{"nodes": 1, "approval": "Manual"}, {"nodes": 2, "approval": "Manual"}]})"));
  EXPECT_FALSE(approval_patch(*policies.at("fleet")));
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(blocks(), Names{"AwaitingApproval 7"});
  EXPECT_EQ(approval_patch(*policies.at("fleet"), "b").error().message(),
            "RolloutPolicy fleet has no stage of driver b that awaits approval");
  approve();
  finish(step());
  step();
  EXPECT_EQ(blocks(), Names{"AwaitingApproval 6"});

  release("a", "old");
  release("a", "new");
  finish(step());
  step();
  EXPECT_EQ(blocks(), Names{"AwaitingApproval 7"});
}

TEST_F(Stages, AStageOfNoNodesHoldsTheRolloutBeforeItBegins) {
  EXPECT_EQ(begin(R"({"stages": [{"nodes": 0, "approval": "Manual"}]})"), Names{});
  approve();
  EXPECT_EQ(step().size(), 8U);
}

TEST_F(Stages, ATemplateThatChangesWithinARevisionGetsCanariesToo) {
  finish(begin(two_canaries));
  step();
  release("a", "new");
  const Names again = step();
  EXPECT_EQ(again.size(), 2U) << "in the middle of a rollout";
  finish(again);
  step();
  now += 1h;
  finish(step());
  step();
  release("a", "new");
  EXPECT_EQ(step().size(), 2U) << "after one";
}

TEST_F(Stages, APoolWhoseDaemonSetChangesLateIsPartOfTheSameRollout) {
  add_driver("a", "xxxx");
  govern(two_canaries);
  edit_driver("a", [](DriverView& view) { view.spec_hash = "new"; });
  for (const auto& [name, member] : nodes) edit_report(name, [](NodeReport& report) { report.settled = false; });
  outdate("a-0");
  finish(step());
  step();
  EXPECT_EQ(blocks(), Names{});
  for (const char* name : {"a-1", "a-2", "a-3"}) outdate(name);
  EXPECT_EQ(step(), Names{"a-1"});
}

TEST_F(Stages, TheEstimateHoldsThePaceAndTheSoaksAndDoesNotTick) {
  const Names canaries = begin(two_canaries, 2);
  EXPECT_EQ(status().estimated_finish, std::nullopt);
  now += 10min;
  finish(canaries);
  step();
  EXPECT_EQ(status().estimated_finish, now + 1h + 30min);
  const int before = writes;
  now += 5min;
  step();
  EXPECT_EQ(writes, before);
}

TEST_F(Failures, HaltUntilTheSpecChangesEvenIfTheNodesHeal) {
  begin(R"({"failure": {"maxFailedNodes": 2}})", 3);
  fail("a-0");
  finish("a-1");
  EXPECT_EQ(step(), Names{"a-3"});
  fail("a-2");
  finish("a-3");
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(blocks(), Names{"Halted 4"});
  finish(Names{"a-0", "a-2"});
  restart();
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(status().phase, RolloutPhase::halted);
  EXPECT_EQ(events, Names{"Halted"});
  release("a", "fixed");
  EXPECT_EQ(step().size(), 3U);
}

TEST_F(Failures, AHaltStaysListedWhenNoNodeWaits) {
  finish(begin(R"({"failure": {"maxFailedNodes": 1}})"));
  outdate("a-0");
  fail(step().at(0));
  step();
  finish("a-0");
  step();
  EXPECT_EQ(blocks(), Names{"Halted 0"});
}

TEST_F(Failures, ThoseOfAnEarlierRevisionDoNotCount) {
  begin(R"({"failure": {"maxFailedNodes": 1}})", 2);
  fail("a-0");
  finish("a-1");
  step();
  release("a", "fixed");
  restart();
  EXPECT_EQ(step(), Names{"a-1"});
}

TEST_F(Failures, ADeletedNodeStillCounts) {
  begin(R"({"failure": {"maxFailedNodes": 2}})", 1);
  fail("a-0");
  remove("a-0");
  fail(step().at(0));
  step();
  EXPECT_EQ(status().phase, RolloutPhase::halted);
}

TEST_F(Failures, RaisingTheLimitLiftsAHaltAndOtherEditsDoNot) {
  begin(R"({"failure": {"maxFailedNodes": 1}})", 1);
  fail("a-0");
  step();
  finish("a-0");
  govern(R"({"failure": {"maxFailedNodes": 1}, "paused": false})");
  EXPECT_EQ(step(), Names{});
  govern(R"({"failure": {"maxFailedNodes": 2}})");
  EXPECT_EQ(step(), Names{"a-1"});
}

TEST_F(Failures, ARollbackPassesStagesAndHaltsButNotTheBudget) {
  govern(R"({"failure": {"maxFailedNodes": 1}})", "other");
  finish(begin(R"({"stages": [{"nodes": 3}, {"nodes": 4, "approval": "Manual"}], "failure": {"action": "Rollback"},
                   "maxUnavailable": 3})"));
  fail(step().at(0));
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(roll_backs, Names{"a@new"});
  EXPECT_EQ(blocks(), Names{"Halted 4"});
  restart();
  step();
  EXPECT_EQ(roll_backs.size(), 2U) << "a new leader asks again";

  edit_driver("a", [](DriverView& view) { view.revision.rolled_back = true; });
  finish(Names{"a-4", "a-5", "a-6", "a-7"});
  for (const char* name : {"a-0", "a-1", "a-2"}) outdate(name);
  EXPECT_EQ(step(), (Names{"a-0", "a-1"}));
  EXPECT_EQ(status().phase, RolloutPhase::rolling_back);
  finish(Names{"a-0", "a-1", "a-3"});
  finish(step());
  step();
  EXPECT_EQ(blocks(), Names{"RolledBack 0"});
  EXPECT_EQ(status("other").phase, RolloutPhase::rolled_back);
  EXPECT_EQ(events, (Names{"Halted", "RollingBack", "Halted"}));
}

}  // namespace
}  // namespace gpufleet::rules::rollout
