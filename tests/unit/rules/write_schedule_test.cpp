#include "rules/pools/write_schedule.hpp"

#include <gmock/gmock.h>

#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;

class ADaemonSetsWrite : public testing::Test {
 protected:
  using Action = DaemonSetWrite::Action;
  using AfterFailure = DaemonSetWriteSchedule::AfterFailure;
  using Kind = kube::ApiError::Kind;

  void want(const DaemonSetWrite& write, bool nodes_labelled = true) {
    schedule.set_change(
        samples::share(DaemonSetChange{.name = "p", .live = live, .write = write, .nodes_labelled = nodes_labelled}),
        now);
  }
  DaemonSetAction next() { return schedule.next(stored.get(), now); }
  void send_template() {
    want({.action = Action::patch, .changes_template = true});
    schedule.set_managed_objects({ApplyOutcome::State::applied});
    ASSERT_TRUE(next().send);
  }

  const DaemonSetWrite new_digest{.action = Action::patch, .changes_template = true, .changes_digest = true};
  ObjectPtr live = samples::share(Object{.uid = "ds", .generation = 1});
  ObjectPtr stored;
  SteadyTime now{1h};
  DaemonSetWriteSchedule schedule;
};

TEST_F(ADaemonSetsWrite, ThatMakesPodsWaitsForTheirServiceAccountAndPassesOnItsRefusal) {
  want({.action = Action::create});
  EXPECT_FALSE(next().send);
  schedule.set_managed_objects({ApplyOutcome::State::refused, "Role r: no"});
  EXPECT_EQ(next().refusal, "Role r: no");
  schedule.set_managed_objects({ApplyOutcome::State::applied});
  EXPECT_TRUE(next().send);
}

TEST_F(ADaemonSetsWrite, OfANewDigestWaitsForTheAnswerToItsLatestQuestionAboutRestarts) {
  want(new_digest);
  schedule.set_managed_objects({ApplyOutcome::State::applied});
  EXPECT_TRUE(next().await_restarts);
  EXPECT_FALSE(next().await_restarts);
  const std::uint64_t first = schedule.restarts_question();
  want({});
  EXPECT_TRUE(next().idle) << "so nodes may restart in place again";
  want(new_digest);
  EXPECT_TRUE(next().await_restarts);
  schedule.restarts_done(first);
  EXPECT_FALSE(next().send);
  schedule.forget_restarts();
  EXPECT_TRUE(next().await_restarts);
  schedule.restarts_done(schedule.restarts_question());
  EXPECT_TRUE(next().send);
}

TEST_F(ADaemonSetsWrite, OfATemplateWithNoAnswerIsRepeatedAndReadBackBeforeThePoolIsIdle) {
  send_template();
  EXPECT_EQ(schedule.failed({Kind::no_answer}), AfterFailure::decide_again);
  want({});
  EXPECT_TRUE(next().send->write.changes_template);
  EXPECT_EQ(schedule.failed({Kind::conflict}), AfterFailure::read_back);
  schedule.read_back_answered(kube::ApiError{Kind::server_fault});
  EXPECT_FALSE(next().idle);
  schedule.read_back_answered(std::nullopt);
  stored = samples::share(Object{.uid = "ds", .generation = 2});
  EXPECT_FALSE(next().idle) << "until the watch shows what was read";
  live = stored;
  want({});
  EXPECT_TRUE(next().idle);
}

TEST_F(ADaemonSetsWrite, ThatIsRefusedIsGivenUp) {
  send_template();
  EXPECT_EQ(schedule.failed({Kind::invalid}), AfterFailure::refused);
  want({});
  EXPECT_TRUE(next().idle);
}

TEST_F(ADaemonSetsWrite, IsSentAgainOnlyIfTheWatchNeverShowsIt) {
  send_template();
  schedule.written(now);
  ASSERT_EQ(next().wake, now + 20s);
  now += 20s;
  EXPECT_TRUE(next().send);
}

TEST_F(ADaemonSetsWrite, OfASelectorWaitsUntilItsNodesHaveHadTheirLabelsForAWhile) {
  want({.action = Action::select_on_pool}, /*nodes_labelled=*/false);
  now += 1h;
  EXPECT_FALSE(next().send);
  want({.action = Action::select_on_pool});
  ASSERT_EQ(next().wake, now + 10s);
  now += 10s;
  EXPECT_TRUE(next().send);
}

}  // namespace
}  // namespace gpufleet::rules
