#include "rules/ledger.hpp"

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

Ledger ledger_of(int nodes, std::int64_t parallel, Share unavailable) {
  Ledger ledger;
  ledger.set_driver(samples::share(DriverView{
      .id = "main", .policy = {.auto_upgrade = true, .max_parallel = parallel, .max_unavailable = unavailable}}));
  for (int index = 0; index < nodes; ++index) ledger.record(queued("n" + std::to_string(index)));
  return ledger;
}

std::vector<std::string> grant_all(Ledger& ledger) {
  std::vector<std::string> names;
  while (const NodeReport* next = ledger.next()) {
    names.push_back(next->node->name);
    ledger.grant(next->node->uid);
  }
  return names;
}

TEST(Ledger, GrantsInNameOrderUpToTheParallelLimit) {
  Ledger ledger = ledger_of(5, 2, {100, true});
  EXPECT_THAT(grant_all(ledger), testing::ElementsAre("n0", "n1"));
  EXPECT_THAT(ledger.shortage(), testing::HasSubstr("maxParallelUpgrades of 2"));
}

TEST(Ledger, APercentageRoundsUpAndCountsNodesThatOthersMadeUnavailable) {
  Ledger ledger = ledger_of(9, 0, {25, true});
  Node down = samples::gpu_node("down");
  down.ready = false;
  ledger.record({.node = samples::share(down)});
  EXPECT_EQ(grant_all(ledger).size(), 2);
  EXPECT_THAT(ledger.shortage(), testing::HasSubstr("maxUnavailable of 25%"));
}

TEST(Ledger, ACordonedNodeNeedsOnlyASlot) {
  Ledger ledger = ledger_of(3, 1, {2, false});
  for (const char* name : {"x", "y", "z"}) ledger.record(queued(name, /*cordoned=*/true));
  EXPECT_THAT(grant_all(ledger), testing::ElementsAre("x"));
}

TEST(Ledger, ABudgetOfZeroAdmitsNoNodeAtAll) {
  Ledger ledger = ledger_of(1, 0, {0, false});
  ledger.record(queued("x", /*cordoned=*/true));
  EXPECT_THAT(grant_all(ledger), testing::IsEmpty());
}

TEST(Ledger, NothingIsGrantedUntilEveryExpectedNodeHasReportedForItsEpoch) {
  Ledger ledger = ledger_of(2, 1, {100, true});
  ledger.expect({"uid-n1", 7});
  NodeReport report = queued("n1");
  report.epoch = 6;
  ledger.record(report);
  EXPECT_EQ(ledger.next(), nullptr);
  report.epoch = 7;
  ledger.record(report);
  EXPECT_NE(ledger.next(), nullptr);
}

TEST(Ledger, AReportThatCrossedAGrantFreesNoSlot) {
  Ledger ledger = ledger_of(2, 1, {100, true});
  grant_all(ledger);
  NodeReport report = queued("n0");
  report.wants_slot = false;
  ledger.record(report);
  EXPECT_EQ(ledger.next(), nullptr);
  report.answers_grant = true;
  ledger.record(report);
  EXPECT_THAT(grant_all(ledger), testing::ElementsAre("n1"));
}

TEST(Ledger, AFailedNodeKeepsItsSlotUntilItIsSkippedOrDeleted) {
  Ledger ledger = ledger_of(3, 1, {100, true});
  NodeReport failed{.node = queued("n0", true).node, .state = UpgradeState::failed, .holds_slot = true};
  ledger.record(failed);
  EXPECT_EQ(ledger.next(), nullptr);
  failed.skipped = true;
  ledger.record(failed);
  EXPECT_THAT(grant_all(ledger), testing::ElementsAre("n1"));
  EXPECT_EQ(ledger.census().unavailable, 2);
  ledger.forget({"uid-n1", 0});
  EXPECT_THAT(grant_all(ledger), testing::ElementsAre("n2"));
}

TEST(Ledger, AGrantToRestartInPlaceEndsTheQuiet) {
  Ledger ledger = ledger_of(0, 1, {100, true});
  NodeReport report = queued("n0");
  report.in_place = true;
  ledger.record(report);
  EXPECT_TRUE(ledger.quiet());
  grant_all(ledger);
  EXPECT_FALSE(ledger.quiet());
}

TEST(Ledger, ItsCountsAreThoseOfItsLatestReportsAfterAnyHistory) {
  std::mt19937 random(7);  // NOLINT(cert-msc51-cpp): seeded, so that a failure repeats
  Ledger ledger = ledger_of(0, 3, {50, true});
  std::map<std::string, NodeReport> latest;
  for (int turn = 0; turn < 2000; ++turn) {
    NodeReport report = queued("n" + std::to_string(random() % 8), random() % 3 == 0);
    report.state = static_cast<UpgradeState>(random() % upgrade_state_names.size());
    report.holds_slot = in_flight(report.state);
    report.member = random() % 5 != 0;
    report.skipped = random() % 5 == 0;
    if (random() % 4 == 0) {
      latest.erase(report.node->uid);
      ledger.forget({report.node->uid, 0});
    } else {
      ledger.record(latest[report.node->uid] = report);
    }
    Ledger fresh = ledger_of(0, 3, {50, true});
    for (const auto& [uid, known] : latest) fresh.record(known);
    ASSERT_EQ(ledger.census(), fresh.census()) << "turn " << turn;
    ASSERT_EQ(ledger.queue(), fresh.queue()) << "turn " << turn;
  }
}

}  // namespace
}  // namespace gpufleet::rules
