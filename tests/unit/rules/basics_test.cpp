#include "base/text.hpp"

#include <gmock/gmock.h>

#include "rules/model/event.hpp"
#include "rules/operands/validator.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;

TEST(Basics, DurationsReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_duration("1h30m"), Duration(90min));
  EXPECT_EQ(parse_duration("1.5s"), 1500ms);
  EXPECT_EQ(format_duration(5410s), "1h30m10s");
  for (const char* text : {"", "5", "h", "-1s", "1d", "1.2.3s", "99999999999h"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(Basics, ALongTextIsCutBetweenCharacters) {
  EXPECT_EQ(abridge("aéééé", 7), "aé...");
  EXPECT_EQ(abridge("short", 7), "short");
}

TEST(Basics, LabelsAreEqualWhetherOrNotPartOfThemIsShared) {
  const Labels split(std::vector<Labels::Entry>{{"b", "2"}},
                     std::make_shared<const Labels>(Labels{{"a", ""}, {"c", "3"}}));
  EXPECT_EQ(split, (Labels{{"c", "3"}, {"a", ""}, {"b", "2"}}));
  EXPECT_TRUE(split.has("a"));
  EXPECT_FALSE(split.has("d"));
}

TEST(Validator, ALabelThatTheDriverManagerPausedStillSelects) {
  const ValidatorSet set(
      {.version = 1, .body = Json::parse(R"({"spec":{"template":{"spec":{"nodeSelector":{"deploy":"true"}}}}})")});
  EXPECT_TRUE(set.selects({{"deploy", "paused-for-driver-upgrade"}}));
  EXPECT_FALSE(set.selects({{"deploy", "false"}}));
}

}  // namespace
}  // namespace gpufleet::rules
