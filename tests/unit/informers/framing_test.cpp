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

bool is_page(const std::string& text) {
  return split_page(text).has_value();
}

TEST(Page, ItemsAreCutAtTheirOwnBracketsOnly) {
  std::string text = R"( {"items": [ {"a": "}]\"\\"} ,{"b":[{}]}, 7, {} , [[]]],
      "kind": "List", "metadata": {"continue": "x\u003dy", "resourceVersion": "12"}} )";
  for (const std::size_t spare : {0, 1000}) {
    text.reserve(text.size() + spare);
    const auto page = split_page(text);
    ASSERT_TRUE(page) << page.error().message();
    EXPECT_THAT(page->items, testing::ElementsAre(R"({"a": "}]\"\\"})", R"({"b":[{}]})", "7", "{}", "[[]]"));
    EXPECT_EQ(page->items[0].data(), &text[text.find(R"({"a")")]);
    EXPECT_EQ(page->version, "12");
    EXPECT_EQ(page->continue_token, "x=y");
  }
  EXPECT_TRUE(is_page(R"({"metadata": {"resourceVersion": "1"}, "items": null})"));
}

TEST(Page, AnItemThatIsTooDeepOrHoldsAHugeNumberSpoilsNoOther) {
  const std::string deep =
      R"({"metadata":{"name":"deep"},"a":)" + std::string(20'000, '[') + std::string(20'000, ']') + "}";
  const std::string text = R"({"metadata":{"resourceVersion":"1"},"items":[)" + deep + R"(,{"a":1e999},{}]})";
  const auto page = split_page(text);
  ASSERT_TRUE(page) << page.error().message();
  EXPECT_THAT(page->items, testing::ElementsAre(deep, R"({"a":1e999})", "{}"));
  EXPECT_EQ(metadata_text(deep, "name"), "deep");
  for (const char* item : {"", "7", "{}", R"({"metadata":[]})", R"({"metadata":{"name":1}})", R"({"metadata":{})"}) {
    EXPECT_EQ(metadata_text(item, "name"), "") << item;
  }
}

TEST(Page, NoTruncatedOrForeignAnswerPassesForAList) {
  const std::string whole = R"({"metadata":{"resourceVersion":"1"},"items":[{"a":"\\"},{"b":[1]}]})";
  ASSERT_TRUE(is_page(whole));
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(is_page(whole.substr(0, size))) << size;
  const std::string items_first = R"({"items":[{"a":{}}],"metadata":{"resourceVersion":"1"},"more":{"a":{}}})";
  for (std::size_t size = 0; size < items_first.size(); ++size)
    EXPECT_FALSE(is_page(items_first.substr(0, size))) << size;
  for (const char* text : {"<html>", "[]", R"({"items":[]})", R"({"metadata":{"resourceVersion":"1"}})",
                           R"({"metadata":{"resourceVersion":"1"},"items":{}})",
                           R"({"metadata":{"resourceVersion":"1"},"items":nothing})"}) {
    EXPECT_FALSE(is_page(text)) << text;
  }
}

}  // namespace
}  // namespace gpufleet::informers
