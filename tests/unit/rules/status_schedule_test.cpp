#include "rules/driver/status_schedule.hpp"

#include <gmock/gmock.h>

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;

class ADriversStatus : public testing::Test {
 protected:
  StatusSchedule::Action next() const { return schedule.next(status, source, live, "gpu", WallTime{}, now); }
  void store() {
    live.merge_patch(next().write);
    schedule.written(status, source.generation, live, now);
  }

  DriverStatus status{StatusState::not_ready, StatusReason::driver_not_ready, "1 of 3", NodeCounts{.total = 3}};
  Object source{.generation = 1};
  Json live = Json::object();
  SteadyTime now{1h};
  StatusSchedule schedule;
};

TEST_F(ADriversStatus, WaitsIfOnlyItsCountsChangeButNotForANewStateOrSpec) {
  store();
  status.message = "2 of 3";
  EXPECT_EQ(next().write, Json());
  EXPECT_EQ(next().wake, now + 3s);
  ++source.generation;
  EXPECT_NE(next().write, Json());
  store();
  status.state = StatusState::ready;
  EXPECT_EQ(text_at(next().write, {"state"}), "ready");
}

TEST_F(ADriversStatus, IsNotWrittenAgainToAServerThatDropsItButIsRepairedAfterAnEdit) {
  schedule.written(status, source.generation, live, now);
  now += 1h;
  EXPECT_EQ(next().write, Json());
  live["state"] = "edited";
  EXPECT_NE(next().write, Json());
}

TEST_F(ADriversStatus, HasANewErrorOnlyUntilItIsStoredHoweverLongItIs) {
  EXPECT_FALSE(is_new_error(status, live));
  status = {StatusState::not_ready, StatusReason::reconcile_failed, std::string(5000, 'x')};
  EXPECT_TRUE(is_new_error(status, live));
  store();
  EXPECT_FALSE(is_new_error(status, live));
}

}  // namespace
}  // namespace gpufleet::rules
