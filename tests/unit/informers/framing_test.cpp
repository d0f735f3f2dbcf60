#include "informers/framing.hpp"

#include <gmock/gmock.h>

namespace gpufleet::informers {
namespace {

TEST(LineFramer, BlankLinesArePassedOverAndAnUnfinishedOneWaits) {
  LineFramer framer;
  std::vector<std::string> lines;
  const auto keep = [&](std::string_view line) -> Result<void> {
    lines.emplace_back(line);
    return {};
  };
  EXPECT_TRUE(framer.feed("one\n\n \r\ntw", keep));
  EXPECT_TRUE(framer.inside_line());
  EXPECT_TRUE(framer.feed("o\n", keep));
  EXPECT_FALSE(framer.inside_line());
  EXPECT_THAT(lines, testing::ElementsAre("one", "two"));
}

TEST(LineFramer, ALineIsRefusedAsSoonAsItPassesTheLimit) {
  LineFramer framer;
  const auto ignore = [](std::string_view /*line*/) { return Result<void>(); };
  EXPECT_TRUE(framer.feed(std::string(largest_object, 'x'), ignore));
  EXPECT_THAT(framer.feed("x", ignore).error().message(), testing::HasSubstr("16 MiB"));
}

TEST(Page, ItemsAreCutAtTheirOwnBracketsOnly) {
  const auto page = split_page(R"( {"items": [ {"a": "}]\"\\"} ,{"b":[{}]}, 7],
      "kind": "List", "metadata": {"continue": "x\u003dy", "resourceVersion": "12"}} )");
  ASSERT_TRUE(page) << page.error().message();
  EXPECT_THAT(page->items, testing::ElementsAre(R"({"a": "}]\"\\"})", R"({"b":[{}]})", "7"));
  EXPECT_EQ(page->version, "12");
  EXPECT_EQ(page->continue_token, "x=y");
  EXPECT_TRUE(split_page(R"({"metadata": {"resourceVersion": "1"}, "items": null})"));
}

TEST(Page, NoTruncatedOrForeignAnswerPassesForAList) {
  const std::string whole = R"({"metadata":{"resourceVersion":"1"},"items":[{"a":"\\"},{"b":[1]}]})";
  ASSERT_TRUE(split_page(whole));
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(split_page(whole.substr(0, size))) << size;
  for (const char* text : {"<html>", "[]", R"({"items":[]})", R"({"metadata":{"resourceVersion":"1"}})",
                           R"({"metadata":{"resourceVersion":"1"},"items":{}})"}) {
    EXPECT_FALSE(split_page(text)) << text;
  }
}

}  // namespace
}  // namespace gpufleet::informers
