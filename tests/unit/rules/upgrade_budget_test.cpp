#include "rules/admission/upgrade_budget.hpp"

#include <gmock/gmock.h>

#include <random>

#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

NodeReport queued(const std::string& name, bool cordoned = false) {
  Node node = samples::gpu_node(name);
  node.unschedulable = cordoned;
  return {.node = samples::share(node), .state = UpgradeState::required, .wants_slot = true};
}

UpgradeBudget budget_of(int nodes, std::int64_t parallel, Share unavailable) {
  UpgradeBudget budget;
  budget.set_driver(samples::share(DriverView{
      .id = "main", .policy = {.auto_upgrade = true, .max_parallel = parallel, .max_unavailable = unavailable}}));
  for (int index = 0; index < nodes; ++index) budget.record(queued("n" + std::to_string(index)));
  return budget;
}

std::vector<std::string> grant_all(UpgradeBudget& budget) {
  std::vector<std::string> names;
  while (const NodeReport* next = budget.next()) {
    names.push_back(next->node->name);
    budget.grant(next->node->uid);
  }
  return names;
}

TEST(UpgradeBudget, GrantsInNameOrderUpToTheParallelLimit) {
  UpgradeBudget budget = budget_of(5, 2, {100, true});
  EXPECT_THAT(grant_all(budget), testing::ElementsAre("n0", "n1"));
  EXPECT_THAT(budget.shortage(), testing::HasSubstr("maxParallelUpgrades of 2"));
}

TEST(UpgradeBudget, APercentageRoundsUpAndCountsNodesThatOthersMadeUnavailable) {
  UpgradeBudget budget = budget_of(9, 0, {25, true});
  Node down = samples::gpu_node("down");
  down.ready = false;
  budget.record({.node = samples::share(down)});
  EXPECT_EQ(grant_all(budget).size(), 2);
  EXPECT_THAT(budget.shortage(), testing::HasSubstr("maxUnavailable of 25%"));
}

TEST(UpgradeBudget, ACordonedNodeNeedsOnlyASlot) {
  UpgradeBudget budget = budget_of(3, 1, {2, false});
  for (const char* name : {"x", "y", "z"}) budget.record(queued(name, /*cordoned=*/true));
  EXPECT_THAT(grant_all(budget), testing::ElementsAre("x"));
}

TEST(UpgradeBudget, ABudgetOfZeroAdmitsNoNodeAtAll) {
  UpgradeBudget budget = budget_of(1, 0, {0, false});
  budget.record(queued("x", /*cordoned=*/true));
  EXPECT_THAT(grant_all(budget), testing::IsEmpty());
}

TEST(UpgradeBudget, NothingIsGrantedUntilEveryExpectedNodeHasReportedForItsEpoch) {
  UpgradeBudget budget = budget_of(2, 1, {100, true});
  budget.expect({"uid-n1", 7});
  NodeReport report = queued("n1");
  report.epoch = 6;
  budget.record(report);
  EXPECT_EQ(budget.next(), nullptr);
  report.epoch = 7;
  budget.record(report);
  EXPECT_NE(budget.next(), nullptr);
}

TEST(UpgradeBudget, AReportThatCrossedAGrantFreesNoSlot) {
  UpgradeBudget budget = budget_of(2, 1, {100, true});
  grant_all(budget);
  NodeReport report = queued("n0");
  report.wants_slot = false;
  budget.record(report);
  EXPECT_EQ(budget.next(), nullptr);
  report.answers_grant = true;
  budget.record(report);
  EXPECT_THAT(grant_all(budget), testing::ElementsAre("n1"));
}

TEST(UpgradeBudget, AFailedNodeKeepsItsSlotUntilItIsSkippedOrDeleted) {
  UpgradeBudget budget = budget_of(3, 1, {100, true});
  NodeReport failed{.node = queued("n0", true).node, .state = UpgradeState::failed, .holds_slot = true};
  budget.record(failed);
  EXPECT_EQ(budget.next(), nullptr);
  failed.skipped = true;
  budget.record(failed);
  EXPECT_THAT(grant_all(budget), testing::ElementsAre("n1"));
  EXPECT_EQ(budget.counts().unavailable, 2);
  budget.forget({"uid-n1", 0});
  EXPECT_THAT(grant_all(budget), testing::ElementsAre("n2"));
}

TEST(UpgradeBudget, AGrantToRestartInPlaceEndsTheQuiet) {
  UpgradeBudget budget = budget_of(0, 1, {100, true});
  NodeReport report = queued("n0");
  report.in_place = true;
  budget.record(report);
  EXPECT_TRUE(budget.quiet());
  grant_all(budget);
  EXPECT_FALSE(budget.quiet());
}

TEST(UpgradeBudget, ItsCountsAreThoseOfItsLatestReportsAfterAnyHistory) {
  std::mt19937 random(7);  // NOLINT(cert-msc51-cpp): seeded, so that a failure repeats
  UpgradeBudget budget = budget_of(0, 3, {50, true});
  std::map<std::string, NodeReport> latest;
  for (int turn = 0; turn < 2000; ++turn) {
    NodeReport report = queued("n" + std::to_string(random() % 8), random() % 3 == 0);
    report.state = static_cast<UpgradeState>(random() % upgrade_state_names.size());
    report.holds_slot = in_flight(report.state);
    report.member = random() % 5 != 0;
    report.skipped = random() % 5 == 0;
    if (random() % 4 == 0) {
      latest.erase(report.node->uid);
      budget.forget({report.node->uid, 0});
    } else {
      budget.record(latest[report.node->uid] = report);
    }
    UpgradeBudget fresh = budget_of(0, 3, {50, true});
    for (const auto& [uid, known] : latest) fresh.record(known);
    ASSERT_EQ(budget.counts(), fresh.counts()) << "turn " << turn;
    ASSERT_EQ(budget.queue(), fresh.queue()) << "turn " << turn;
  }
}

}  // namespace
}  // namespace gpufleet::rules
