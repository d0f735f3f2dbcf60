#include "rules/rollout/forecast.hpp"
#include "tests/unit/rollout/world.hpp"

namespace gpufleet::rules::rollout {
namespace {

using namespace std::chrono_literals;

class Admission : public testing::Test, public World {
 protected:
  Names release_all(const std::string& spec) {
    govern(spec);
    for (const auto& [id, driver] : drivers) release(id, "new");
    return step();
  }
  Waiting waiting() const { return rollout->waiting("a", now).value(); }

  Forecast predict() const {
    std::vector<ForecastDriver> inputs{{drivers.at("a"), {}}};
    for (const auto& [name, member] : nodes) inputs[0].nodes.push_back(member.report);
    std::vector<ObjectPtr> objects;
    for (const auto& [name, policy] : policies) objects.push_back(policy);
    std::vector<WorkloadPtr> workloads;
    for (const auto& [name, pod] : pods) workloads.push_back(pod);
    return forecast(objects, inputs, workloads, now);
  }
};

TEST_F(Admission, DriversTakeTurnsWithinOneBudget) {
  add_driver("a", "xxxx");
  add_driver("b", "xxxx");
  EXPECT_EQ(release_all(R"({"maxUnavailable": "30%"})"), (Names{"a-0", "b-0", "a-1"}));
  EXPECT_EQ(blocks(), (Names{"Budget 2", "Budget 3"}));
  finish("b-0");
  EXPECT_EQ(step(), Names{"b-1"});
}

TEST_F(Admission, CordonedAndUnreadyNodesUseTheBudgetAndACordonedOneMayStillGo) {
  add_driver("a", "xxx");
  add_driver("b", "x");
  edit_node("b-0", [](Node& node) { node.ready = false; });
  edit_node("a-2", [](Node& node) { node.unschedulable = true; });
  govern(R"({"maxUnavailable": 0})");
  release("a", "new");
  EXPECT_EQ(step(), Names{});
  govern(R"({"maxUnavailable": 2})");
  EXPECT_EQ(step(), Names{"a-2"});
}

TEST_F(Admission, NodesInFlightStayWithinTheBudgetThoughAllAreCordonedAlready) {
  add_driver("a", "xx");
  for (const char* name : {"a-0", "a-1"}) edit_node(name, [](Node& node) { node.unschedulable = true; });
  govern(R"({"maxUnavailable": 1})");
  release("a", "new");
  EXPECT_EQ(step(), Names{"a-0"});
}

TEST_F(Admission, ANodeInTwoLedgersCountsOnce) {
  add_driver("a", "xxx");
  add_driver("b", "x");
  govern(R"({"maxUnavailable": 2})");
  outdate("a-0");
  ASSERT_EQ(step(), Names{"a-0"});
  NodeReport lent = nodes.at("a-0").report;
  lent.member = false;
  rollout->record("b", lent, now);
  outdate("a-1");
  outdate("a-2");
  EXPECT_EQ(step(), Names{"a-1"});
}

TEST_F(Admission, NothingStartsUntilAllIsKnown) {
  add_driver("a", "x");
  add_driver("b", "x");
  govern(R"({"workloads": {"order": "IdleFirst"}})");
  release("a", "new");
  send_inputs("b");
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(rollout->status("fleet", now), std::nullopt);
  edit_report("b-0", [](NodeReport& report) { ++report.epoch; });
  rollout->set_fresh(false);
  EXPECT_EQ(step(), Names{});
  rollout->set_fresh(true);
  rollout->drop_workloads();
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(blocks(), Names{"ProtectedWorkload 1"});
  rollout->set_workloads_fresh(true);
  EXPECT_EQ(step(), Names{"a-0"});
}

TEST_F(Admission, APermitHoldsItsPlaceUntilItIsRevoked) {
  add_driver("a", "xx");
  govern(R"({"maxUnavailable": 1})");
  release("a", "new");
  EXPECT_EQ(rollout->decide(now).permits.size(), 1U);
  EXPECT_EQ(step(), Names{});
  rollout->revoke("a", "a-0");
  EXPECT_EQ(step(), Names{"a-0"});
}

TEST_F(Admission, EveryPolicyThatCoversADriverMustAgree) {
  add_driver("a", "xx");
  add_driver("b", "xx");
  govern(R"({"drivers": ["a"], "paused": true})", "hold");
  EXPECT_EQ(release_all("{}"), (Names{"b-0", "b-1"}));
  EXPECT_EQ(blocks("hold"), Names{"Paused 2"});
  EXPECT_EQ(waiting().reason, "waiting for RolloutPolicy hold (Paused): spec.paused is set");
  policies.erase("hold");
  send_inputs();
  EXPECT_EQ(step(), (Names{"a-0", "a-1"}));
}

TEST_F(Admission, ASettledDriverIsNotShownAsBlocked) {
  add_driver("a", "xx");
  govern(R"({"paused": true, "stages": [{"approval": "Manual"}], "windows": [{"days": ["Sat"]}]})");
  step();
  EXPECT_EQ(blocks(), Names{});
  EXPECT_EQ(status().phase, "Idle");
  EXPECT_EQ(status().observed_generation, 1);
}

TEST_F(Admission, AWindowWakesItByADeadlineAndClosesOnTime) {
  add_driver("a", "xx", 1);
  EXPECT_EQ(release_all(R"({"windows": [{"start": "22:00", "end": "06:00"}]})"), Names{});
  EXPECT_EQ(blocks(), Names{"OutsideWindow 2"});
  ASSERT_EQ(wake, now + 10h);
  now += 10h;
  finish(step().at(0));
  now += 8h;
  EXPECT_EQ(step(), Names{});
}

TEST_F(Admission, APolicyThatCannotBeUnderstoodStartsNothingAndSaysWhyOnce) {
  add_driver("a", "xx");
  EXPECT_EQ(release_all(R"({"windows": [{"timeZone": "Mars/Olympus"}]})"), Names{});
  EXPECT_EQ(blocks(), Names{"InvalidPolicy 2"});
  EXPECT_THAT(waiting().reason, testing::HasSubstr("spec.windows[0].timeZone"));
  restart();
  step();
  EXPECT_EQ(events, Names{"InvalidPolicy"});
}

TEST_F(Admission, ARackGoesTogetherOverAllDrivers) {
  add_driver("a", "yxyx");
  add_driver("b", "xy");
  EXPECT_EQ(release_all(R"({"topology": {"key": "rack"}})"), (Names{"a-1", "b-0", "a-3"}));
  EXPECT_EQ(blocks(), (Names{"Topology 2", "Topology 1"}));
  finish(Names{"a-1", "a-3"});
  fail("b-0");
  EXPECT_EQ(step(), Names{});
  edit_report("b-0", [](NodeReport& report) { report.skipped = true; });
  EXPECT_EQ(step(), (Names{"a-0", "b-1", "a-2"}));
}

TEST_F(Admission, ARackIsFinishedBeforeAnotherIsBegunAndIdleRacksGoFirst) {
  add_driver("a", "xxyy", 1);
  add_pod("job", "a-1");
  ASSERT_EQ(release_all(R"({"topology": {"key": "rack"}, "workloads": {"order": "IdleFirst"}})"), Names{"a-2"});
  end_pod("job");
  add_pod("other", "a-3");
  finish("a-2");
  EXPECT_EQ(step(), Names{"a-3"});
}

TEST_F(Admission, TwoTopologiesBothHold) {
  add_driver("a", "xxxy");
  edit_node("a-1", [](Node& node) { node.labels = Labels{{"rack", "x"}, {"feed", "b"}}; });
  govern(R"({"topology": {"key": "feed"}})", "power");
  EXPECT_EQ(release_all(R"({"topology": {"key": "rack"}})"), (Names{"a-0", "a-2"}));
}

TEST_F(Admission, IdleNodesGoFirstAndProtectedOnesWaitWithNoSlot) {
  add_driver("a", "xxx", 1);
  add_pod("train", "a-0", {{"kind", "training"}});
  add_pod("batch", "a-1");
  ASSERT_EQ(release_all(R"({"workloads": {"order": "IdleFirst", "protectSelector": "kind=training"}})"), Names{"a-2"});
  EXPECT_EQ(blocks(), (Names{"Budget 1", "ProtectedWorkload 1"}));
  EXPECT_THAT(waiting().by_node.at("a-0"), testing::HasSubstr("jobs/train"));
  finish("a-2");
  finish(step());
  EXPECT_EQ(step(), Names{});
  EXPECT_EQ(status().phase, "Waiting");
  end_pod("train");
  EXPECT_EQ(step(), Names{"a-0"});
  EXPECT_TRUE(waiting().by_node.empty());
}

TEST_F(Admission, PodsAreWatchedOnlyForAPolicyThatNeedsThem) {
  govern(R"({"maxUnavailable": 1})");
  EXPECT_EQ(rollout->workload_filter(), std::nullopt);
  govern(R"({"workloads": {"protectSelector": "kind=training"}})");
  const WorkloadFilter filter = rollout->workload_filter().value();
  Workload pod;
  pod.node = "a-0";
  EXPECT_FALSE(filter.keeps(pod));
  pod.labels = Labels{{"kind", "training"}};
  EXPECT_TRUE(filter.keeps(pod));
  pod.phase = Phase::finished;
  EXPECT_FALSE(filter.keeps(pod));
}

TEST_F(Admission, ARefusedEvictionIsListed) {
  add_driver("a", "x");
  release_all("{}");
  edit_report("a-0", [](NodeReport& report) { report.blocking_pdb = "jobs/keep"; });
  step();
  EXPECT_EQ(blocks(), Names{"DisruptionBudget 1"});
  EXPECT_THAT(status().blocked_by.at(0).message, testing::HasSubstr("jobs/keep"));
}

TEST_F(Admission, NeitherTheStatusNorTheNodesReasonFollowsTheFleet) {
  add_driver("a", std::string(500, 'x'), 50);
  Names started = release_all(R"({"maxUnavailable": 40, "topology": {"key": "rack"}})");
  const Waiting first = waiting();
  for (; !started.empty(); started = step()) {
    EXPECT_EQ(waiting(), first);
    EXPECT_LT(to_text(policy_status_json(status())).size(), 1000U);
    finish(started);
  }
  EXPECT_EQ(status().states, (std::map<std::string, std::int64_t>{{"upgrade-done", 500}}));
}

TEST_F(Admission, AForecastGivesTheBatchesWhatComesBetweenAndWhatIsStuck) {
  add_driver("a", "xxxxxx", 3);
  add_pod("train", "a-5", {{"kind", "training"}});
  govern(R"({"paused": true, "stages": [{"nodes": 1, "soak": "1h", "approval": "Manual"}],
             "windows": [{"days": ["Sat"]}], "workloads": {"protectSelector": "kind=training"}})");
  release("a", "new");
  const Forecast result = predict();
  Names story;
  for (const auto& batch : result.batches) {
    for (const auto& block : batch.after) story.push_back(block.reason);
    story.push_back(fmt::format("{}", fmt::join(batch.nodes.at("a"), " ")));
  }
  EXPECT_EQ(story, (Names{"Paused", "OutsideWindow", "a-0", "Soaking", "AwaitingApproval", "a-1 a-2 a-3", "a-4"}));
  EXPECT_THAT(result.stuck, testing::ElementsAre(testing::Pair("a-5", testing::HasSubstr("jobs/train"))));
}

TEST_F(Admission, AForecastFollowsTheDriversOwnBudgetWithNoPolicyAndEndsIfWindowsNeverMeet) {
  add_driver("a", "xxx", 2);
  release("a", "new");
  EXPECT_EQ(predict().batches.size(), 2U);
  govern(R"({"windows": [{"days": ["Sat"]}]})");
  govern(R"({"windows": [{"days": ["Tue"]}]})", "other");
  EXPECT_EQ(predict().stuck.size(), 3U);
}

}  // namespace
}  // namespace gpufleet::rules::rollout
