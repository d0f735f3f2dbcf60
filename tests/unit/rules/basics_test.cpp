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

TEST(Basics, LabelsTellApartKeysOfOneLengthAndEnding) {
  const auto shared = std::make_shared<const Labels>(Labels{{"c/state", "3"}});
  const Labels labels(std::vector<Labels::Entry>{{"a/state", "1"}, {"b/state", "2"}}, shared);
  EXPECT_EQ(labels.get("b/state"), "2");
  EXPECT_EQ(labels.get("c/state"), "3");
  EXPECT_FALSE(labels.has("d/state"));
  EXPECT_FALSE(labels.has(""));
  EXPECT_NE(labels, (Labels{{"a/state", "1"}, {"b/state", "2"}, {"c/state", "4"}}));
  EXPECT_NE(labels, (Labels{{"a/state", "1"}, {"b/state", "2"}}));
  EXPECT_NE((Labels{{"ab", "c"}}), (Labels{{"a", "bc"}}));
}

TEST(Basics, LabelsAreMadeOnlyOfTheirOwnEntriesOnTheirOwnBase) {
  const auto shared = std::make_shared<const Labels>(Labels{{"c", "3"}});
  const std::vector<Labels::Entry> entries{{"a", "1"}, {"b", "2"}};
  const Labels labels(entries, shared);
  EXPECT_TRUE(labels.is_made_of(entries, shared.get()));
  EXPECT_FALSE(labels.is_made_of(entries, nullptr));
  EXPECT_FALSE(labels.is_made_of({{"a", "1"}}, shared.get()));
  EXPECT_FALSE(labels.is_made_of({{"a", "1"}, {"b", "3"}}, shared.get()));
}

TEST(Validator, ALabelThatTheDriverManagerPausedStillSelects) {
  const ValidatorSet set(
      {.version = 1, .body = Json::parse(R"({"spec":{"template":{"spec":{"nodeSelector":{"deploy":"true"}}}}})")});
  EXPECT_TRUE(set.selects({{"deploy", "paused-for-driver-upgrade"}}));
  EXPECT_FALSE(set.selects({{"deploy", "false"}}));
}

}  // namespace
}  // namespace gpufleet::rules
