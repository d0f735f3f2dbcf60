#include "rules/upgrade/slot_claim.hpp"

#include <gmock/gmock.h>

#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

class ANodesClaim : public testing::Test {
 protected:
  /// What each driver is told: "slot", "no slot" or "gone".
  StringMap tell(const std::string& own_driver) {
    StringMap told;
    for (const auto& [driver, report] :
         claim.notices(claim.report(facts, {}), own_driver, [](auto&) { return true; })) {
      told[driver] = !report ? "gone" : (report->holds_slot ? "slot" : "no slot");
    }
    return told;
  }

  void send_admission() {
    claim.receive_grant("main", true);
    ASSERT_TRUE(claim.use_grant());
    NodeStep step{NodeEdit(facts.node)};
    step.edit.set_state(UpgradeState::pod_deletion);
    claim.open(step);
  }

  void advance_version() {
    Node node = *facts.node;
    node.version = 2;
    facts.node = samples::share(node);
  }

  NodeFacts facts{.node = samples::share(samples::gpu_node("n"))};
  SlotClaim claim;
};

TEST_F(ANodesClaim, AWriteWithNoAnswerKeepsTheSlotUntilTheNodeHasAnotherVersion) {
  send_admission();
  EXPECT_TRUE(claim.has_open_write(*facts.node));
  EXPECT_EQ(tell("main"), (StringMap{{"main", "slot"}}));
  advance_version();
  EXPECT_FALSE(claim.has_open_write(*facts.node));
  EXPECT_EQ(tell("main"), (StringMap{{"main", "no slot"}}));
  EXPECT_THAT(tell("main"), testing::IsEmpty());
}

TEST_F(ANodesClaim, TheDriverThatGaveTheSlotCountsItAfterAChangeOfOwner) {
  send_admission();
  EXPECT_EQ(tell("team"), (StringMap{{"main", "slot"}, {"team", "slot"}}));
  claim.restore(std::nullopt);
  EXPECT_EQ(tell("team"), (StringMap{{"main", "gone"}, {"team", "no slot"}}));
}

TEST_F(ANodesClaim, AGrantForAnEarlierAssignmentIsAnsweredAndNotUsed) {
  tell("main");
  claim.receive_grant("main", false);
  EXPECT_FALSE(claim.use_grant());
  EXPECT_EQ(tell("main"), (StringMap{{"main", "no slot"}}));
}

}  // namespace
}  // namespace gpufleet::rules
