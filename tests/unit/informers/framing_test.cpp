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

struct FramedPage {
  explicit FramedPage(std::string_view text, std::size_t chunk_size = 4096) {
    PageFramer framer;
    for (std::size_t start = 0; start < text.size(); start += chunk_size)
      framer.feed(text.substr(start, chunk_size), [this](std::string_view item) { items.emplace_back(item); });
    end = framer.finish();
  }

  std::vector<std::string> items;
  Result<PageEnd> end;
};

bool is_page(const std::string& text) {
  return FramedPage(text).end.has_value();
}

TEST(Page, ItemsAreCutAtTheirOwnBracketsOnlyWhereverTheChunksEnd) {
  const std::string text = R"( {"other": [{"items": [1]}], "items" : [ {"a": "}],\"\\"} ,{"items":[{}]}, 7, {} , [[]]],
      "kind": "List", "metadata": {"continue": "x\u003dy", "resourceVersion": "12", "items": [2]}} )";
  for (std::size_t chunk_size = 1; chunk_size <= text.size(); ++chunk_size) {
    const FramedPage page(text, chunk_size);
    ASSERT_TRUE(page.end) << page.end.error().message();
    EXPECT_THAT(page.items, testing::ElementsAre(R"({"a": "}],\"\\"})", R"({"items":[{}]})", "7", "{}", "[[]]"));
    EXPECT_EQ(page.end->version, "12");
    EXPECT_EQ(page.end->continue_token, "x=y");
  }
  EXPECT_TRUE(is_page(R"({"metadata": {"resourceVersion": "1"}, "items": null})"));
}

TEST(Page, AnItemThatIsTooDeepOrHoldsAHugeNumberSpoilsNoOther) {
  const std::string deep =
      R"({"metadata":{"name":"deep"},"a":)" + std::string(20'000, '[') + std::string(20'000, ']') + "}";
  const std::string text = R"({"metadata":{"resourceVersion":"1"},"items":[)" + deep + R"(,{"a":1e999},{}]})";
  const FramedPage page(text);
  ASSERT_TRUE(page.end) << page.end.error().message();
  EXPECT_THAT(page.items, testing::ElementsAre(deep, R"({"a":1e999})", "{}"));
  EXPECT_EQ(metadata_text(deep, "name"), "deep");
  for (const char* item : {"", "7", "{}", R"({"metadata":[]})", R"({"metadata":{"name":1}})", R"({"metadata":{})"}) {
    EXPECT_EQ(metadata_text(item, "name"), "") << item;
  }
}

TEST(Page, AnItemIsPassedOnBeforeThePageEnds) {
  EXPECT_THAT(FramedPage(R"({"items":[{"a":1},{"b")").items, testing::ElementsAre(R"({"a":1})"));
}

TEST(Page, APartOverTheLimitIsNotHeldAndFailsThePage) {
  const FramedPage page(R"({"metadata":{"resourceVersion":"1"},"items":[")" + std::string(largest_object, 'x') +
                        "\"]}");
  EXPECT_THAT(page.items, testing::IsEmpty());
  ASSERT_FALSE(page.end);
  EXPECT_THAT(page.end.error().message(), testing::HasSubstr("16 MiB"));
}

TEST(Page, NoTruncatedOrForeignAnswerPassesForAList) {
  const std::string whole = R"({"metadata":{"resourceVersion":"1"},"items":[{"a":"\\"},{"b":[1]}]})";
  ASSERT_TRUE(is_page(whole));
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(is_page(whole.substr(0, size))) << size;
  const std::string items_first = R"({"items":[{"a":{}}],"metadata":{"resourceVersion":"1"},"more":{"a":{}}})";
  for (std::size_t size = 0; size < items_first.size(); ++size)
    EXPECT_FALSE(is_page(items_first.substr(0, size))) << size;
  for (const char* text :
       {"<html>", "[]", R"({"items":[]})", R"({"metadata":{"resourceVersion":"1"}})",
        R"({"metadata":{"resourceVersion":"1"},"items":{}})", R"({"metadata":{"resourceVersion":"1"},"items":nothing})",
        R"({"metadata":{"resourceVersion":"1"},"items":[{}}})",
        R"({"metadata":{"resourceVersion":"1"},"\u0069tems":[{}]})"}) {
    EXPECT_FALSE(is_page(text)) << text;
  }
}

}  // namespace
}  // namespace gpufleet::informers
