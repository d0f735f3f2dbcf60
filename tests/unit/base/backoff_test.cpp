#include "base/backoff.hpp"

#include <gtest/gtest.h>

#include <climits>

namespace gpufleet {
namespace {

using namespace std::chrono_literals;

TEST(Backoff, DoublesUpToTheLongestPause) {
  constexpr Backoff backoff{100ms, 1s};
  int failures = 0;
  for (const Duration pause : {100ms, 200ms, 400ms, 800ms, 1000ms, 1000ms}) EXPECT_EQ(backoff.after(++failures), pause);
  EXPECT_EQ(backoff.after(0), 100ms);
  EXPECT_EQ(backoff.after(INT_MAX), 1s);
}

TEST(Backoff, JitterAddsAShareOfThePauseEvenToTheLongest) {
  EXPECT_EQ((Backoff{1s, 8s}.after(2, 0.5)), 2250ms);
  EXPECT_EQ((Backoff{1s, 8s, 1}.after(9, 0.5)), 12s);
}

TEST(FailureStreak, StartsAgainTwoMinutesAfterItsLastPauseEnded) {
  FailureStreak streak({1s, 8s});
  SteadyTime now;
  EXPECT_EQ(streak.add(now, 0), 1s);
  now += 1s + 2min;
  EXPECT_EQ(streak.add(now, 0), 2s);
  now += 2s + 2min + 1ms;
  EXPECT_EQ(streak.add(now, 0), 1s);
}

TEST(FailureStreak, RetryAfterLengthensAPauseUpToTwoMinutesButNotItsJitter) {
  FailureStreak streak({1s, 8s, 1});
  EXPECT_EQ(streak.add({}, 0.5, 10s), 10500ms);
  EXPECT_EQ(streak.add({}, 0, 1s), 2s);
  EXPECT_EQ(streak.add({}, 0, 1h), 2min);
}

}  // namespace
}  // namespace gpufleet
