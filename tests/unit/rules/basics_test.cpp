#include <gmock/gmock.h>

#include "rules/model/labels.hpp"
#include "rules/operands/validator.hpp"

namespace gpufleet::rules {
namespace {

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
