#include <random>

#include "tests/unit/rollout/world.hpp"

namespace gpufleet::rules::rollout {
namespace {

using namespace std::chrono_literals;

Windows windows_of(const std::string& list) {
  const Policy policy = read_policy(policy_object("fleet", R"({"windows": [)" + list + "]}"));
  EXPECT_EQ(policy.problem, std::nullopt);
  return policy.windows;
}

Names changes_after(const Windows& windows, const std::string& from, int count) {
  Names times;
  for (auto time = next_change(windows, utc(from)); time && count-- > 0; time = next_change(windows, *time)) {
    times.push_back(format_time(*time) + (is_open(windows, *time) ? " opens" : " closes"));
  }
  return times;
}

// In 2031, Berlin's clocks skip 02:00 to 03:00 on Sunday 30 March, and repeat that hour on Sunday 26 October.

TEST(Window, AcrossMidnightBelongsToTheDayOnWhichItOpens) {
  const auto windows = windows_of(R"({"days": ["Sun"], "start": "22:00", "end": "06:00"})");
  EXPECT_FALSE(is_open(windows, utc("2031-03-02T03:00:00Z")));
  EXPECT_EQ(changes_after(windows, "2031-03-01T00:00:00Z", 3),
            (Names{"2031-03-02T22:00:00Z opens", "2031-03-03T06:00:00Z closes", "2031-03-09T22:00:00Z opens"}));
}

TEST(Window, ANightIsShorterInSpringAndLongerInAutumn) {
  const auto windows =
      windows_of(R"({"days": ["Sat"], "start": "22:00", "end": "06:00", "timeZone": "Europe/Berlin"})");
  EXPECT_EQ(changes_after(windows, "2031-03-28T00:00:00Z", 2),
            (Names{"2031-03-29T21:00:00Z opens", "2031-03-30T04:00:00Z closes"}));
  EXPECT_EQ(changes_after(windows, "2031-10-24T00:00:00Z", 2),
            (Names{"2031-10-25T20:00:00Z opens", "2031-10-26T05:00:00Z closes"}));
}

TEST(Window, InASkippedHourIsLostAndInARepeatedOneOpensTwice) {
  const auto windows =
      windows_of(R"({"days": ["Sun"], "start": "02:10", "end": "02:40", "timeZone": "Europe/Berlin"})");
  EXPECT_EQ(changes_after(windows, "2031-03-23T02:00:00Z", 1), Names{"2031-04-06T00:10:00Z opens"});
  EXPECT_EQ(changes_after(windows, "2031-10-25T00:00:00Z", 4),
            (Names{"2031-10-26T00:10:00Z opens", "2031-10-26T00:40:00Z closes", "2031-10-26T01:10:00Z opens",
                   "2031-10-26T01:40:00Z closes"}));
}

TEST(Window, WholeDaysJoinUpAndAWholeWeekNeverCloses) {
  EXPECT_EQ(
      changes_after(windows_of(R"({"days": ["Sat"]}, {"days": ["Sun"], "end": "24:00"})"), "2031-03-03T00:00:00Z", 2),
      (Names{"2031-03-08T00:00:00Z opens", "2031-03-10T00:00:00Z closes"}));
  EXPECT_TRUE(is_open(windows_of("{}"), utc("2031-03-03T00:00:00Z")));
  EXPECT_EQ(next_change(windows_of("{}"), utc("2031-03-03T00:00:00Z")), std::nullopt);
}

TEST(Window, WorkGoesOnOnlyWhileOneIsOpen) {
  EXPECT_EQ(after_open_time(windows_of(R"({"start": "22:00", "end": "02:00"})"), utc("2031-03-03T12:00:00Z"), 9h),
            utc("2031-03-05T23:00:00Z"));
}

TEST(Window, TheNextChangeIsTheOneThatWatchingTheClockFinds) {
  const std::vector<std::pair<std::string, std::string>> clock_changes{
      {"Europe/Berlin", "2031-03-30T01:00:00Z"},       {"Europe/Berlin", "2031-10-26T01:00:00Z"},
      {"America/New_York", "2031-11-02T06:00:00Z"},    {"America/Santiago", "2031-04-06T03:00:00Z"},
      {"Australia/Lord_Howe", "2031-10-04T15:30:00Z"}, {"America/Havana", "2031-03-09T05:00:00Z"}};
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto& [zone, moment] = clock_changes[seed % clock_changes.size()];
    Windows windows = windows_of(R"({"timeZone": ")" + zone + R"("})");
    const auto near_the_change = [&] { return static_cast<int>(22 * 60 + random() % 36 * 10) % (24 * 60); };
    windows[0].start = near_the_change();
    windows[0].end = near_the_change();
    windows[0].days = 1 + random() % 126;
    const WallTime from = utc(moment) - 10min * static_cast<int>(random() % 18);
    WallTime seen = from;
    while (is_open(windows, seen) == is_open(windows, from)) seen += 10min;
    ASSERT_EQ(next_change(windows, from), seen) << "seed " << seed;
  }
}

}  // namespace
}  // namespace gpufleet::rules::rollout
