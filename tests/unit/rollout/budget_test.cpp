#include <gmock/gmock.h>

#include <random>

#include "rules/admission/queue_reasons.hpp"
#include "rules/admission/upgrade_group.hpp"
#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

NodeReport queued(const std::string& name, bool cordoned = false) {
  Node node = samples::gpu_node(name);
  node.unschedulable = cordoned;
  return {.node = samples::share(node), .state = UpgradeState::required, .wants_slot = true};
}

/// One driver under no policy, with so many queued nodes.
class OwnBudget {
 public:
  OwnBudget(int nodes, std::int64_t parallel, Share unavailable)
      : driver_(samples::share(
            DriverView{.id = "main",
                       .policy = {.auto_upgrade = true, .max_parallel = parallel, .max_unavailable = unavailable}})) {
    group_.apply({.drivers = {{driver_, {}}}});
    group_.set_watches_fresh(true);
    for (int index = 0; index < nodes; ++index) record(queued("n" + std::to_string(index)));
  }

  void record(const NodeReport& report) { group_.record("main", report, {}); }
  void forget(const NodeEpoch& node) { group_.forget("main", node); }
  void expect(const NodeEpoch& node) { group_.apply({.drivers = {{driver_, {node}}}}); }
  std::vector<std::string> admit() {
    std::vector<std::string> names;
    for (const auto& admitted : group_.decide({}).admitted) names.push_back(admitted.node->name);
    return names;
  }

  const UpgradeBudget* operator->() const { return &group_.drivers().at("main").budget; }
  std::string reason() const { return queue_reason(group_.drivers().at("main"), group_.last_admission()).value(); }

 private:
  DriverViewPtr driver_;
  admission::UpgradeGroup group_;
};

TEST(UpgradeBudget, GrantsInNameOrderUpToTheParallelLimit) {
  OwnBudget budget(5, 2, {100, true});
  EXPECT_THAT(budget.admit(), testing::ElementsAre("n0", "n1"));
  EXPECT_THAT(budget.reason(), testing::HasSubstr("maxParallelUpgrades of 2"));
}

TEST(UpgradeBudget, APercentageRoundsUpAndCountsNodesThatOthersMadeUnavailable) {
  OwnBudget budget(9, 0, {25, true});
  Node down = samples::gpu_node("down");
  down.ready = false;
  budget.record({.node = samples::share(down)});
  EXPECT_EQ(budget.admit().size(), 2);
  EXPECT_THAT(budget.reason(), testing::HasSubstr("maxUnavailable of 25%"));
}

TEST(UpgradeBudget, ACordonedNodeNeedsOnlyASlot) {
  OwnBudget budget(3, 1, {2, false});
  for (const char* name : {"x", "y", "z"}) budget.record(queued(name, /*cordoned=*/true));
  EXPECT_THAT(budget.admit(), testing::ElementsAre("x"));
}

TEST(UpgradeBudget, ABudgetOfZeroAdmitsNoNodeAtAll) {
  OwnBudget budget(1, 0, {0, false});
  budget.record(queued("x", /*cordoned=*/true));
  EXPECT_THAT(budget.admit(), testing::IsEmpty());
}

TEST(UpgradeBudget, NothingIsGrantedUntilEveryExpectedNodeHasReportedForItsEpoch) {
  OwnBudget budget(2, 1, {100, true});
  budget.expect({"uid-n1", 7});
  NodeReport report = queued("n1");
  report.epoch = 6;
  budget.record(report);
  EXPECT_THAT(budget.admit(), testing::IsEmpty());
  report.epoch = 7;
  budget.record(report);
  EXPECT_THAT(budget.admit(), testing::ElementsAre("n0"));
}

TEST(UpgradeBudget, AReportThatCrossedAGrantFreesNoSlot) {
  OwnBudget budget(2, 1, {100, true});
  budget.admit();
  NodeReport report = queued("n0");
  report.wants_slot = false;
  budget.record(report);
  EXPECT_THAT(budget.admit(), testing::IsEmpty());
  report.answers_grant = true;
  budget.record(report);
  EXPECT_THAT(budget.admit(), testing::ElementsAre("n1"));
}

TEST(UpgradeBudget, AFailedNodeKeepsItsSlotUntilItIsSkippedOrDeleted) {
  OwnBudget budget(3, 1, {100, true});
  NodeReport failed{.node = queued("n0", true).node, .state = UpgradeState::failed, .holds_slot = true};
  budget.record(failed);
  EXPECT_THAT(budget.admit(), testing::IsEmpty());
  failed.skipped = true;
  budget.record(failed);
  EXPECT_THAT(budget.admit(), testing::ElementsAre("n1"));
  EXPECT_EQ(budget->counts().unavailable, 2);
  budget.forget({"uid-n1", 0});
  EXPECT_THAT(budget.admit(), testing::ElementsAre("n2"));
}

TEST(UpgradeBudget, ItsCountsAreThoseOfItsLatestReportsAfterAnyHistory) {
  std::mt19937 random(7);  // NOLINT(cert-msc51-cpp): seeded, so that a failure repeats
  OwnBudget budget(0, 3, {50, true});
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
    OwnBudget fresh(0, 3, {50, true});
    for (const auto& [uid, known] : latest) fresh.record(known);
    ASSERT_EQ(budget->counts(), fresh->counts()) << "turn " << turn;
    ASSERT_EQ(budget->queue(), fresh->queue()) << "turn " << turn;
  }
}

}  // namespace
}  // namespace gpufleet::rules
