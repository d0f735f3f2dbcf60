#include "cli/common/page.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace gpufleet::cli {
namespace {

TEST(Page, WrapsBetweenWordsAndNeverInsideACharacter) {
  Page page({.columns = 24});
  page.field("Reason", "one two three ääääääääääää");
  EXPECT_THAT(page.lines(), testing::ElementsAre("  Reason     one two", "             three",
                                                 "             ääääääääää", "             ää"));
}

TEST(Page, ShowsNoControlCharacterOfAClustersText) {
  Page page({});
  page.line("a\x1b[2Jb\nc\xc2\x9bz", Tone::bad);
  EXPECT_EQ(page.text(), "a [2Jb c z\n");
}

TEST(Page, TheBarShrinksWithTheWindowAndThenGoes) {
  const auto bar = [](std::size_t columns) {
    Page page({.columns = columns});
    page.progress("Nodes", 5, 10, Tone::plain);
    return page.text();
  };
  EXPECT_EQ(bar(39), "  Nodes      [#####-----] 5/10 (50%)\n");
  EXPECT_EQ(bar(30), "  Nodes      5/10 (50%)\n");
}

TEST(Screen, DrawsOverItsLastPageAndNeverPastTheWindow) {
  const Terminal terminal{.interactive = true, .columns = 40, .rows = 3};
  Page page(terminal);
  page.line("a");
  Screen screen;
  EXPECT_EQ(screen.redraw(page, terminal, false), "a\x1b[K\n\x1b[J");
  EXPECT_EQ(screen.redraw(page, terminal, false), "");
  page.line("b");
  page.line("c");
  EXPECT_EQ(screen.redraw(page, terminal, false), "\r\x1b[1Aa\x1b[K\n... 2 more lines\x1b[K\n\x1b[J");
  EXPECT_EQ(screen.redraw(page, terminal, true), "\r\x1b[2Aa\x1b[K\nb\x1b[K\nc\x1b[K\n\x1b[J");
}

}  // namespace
}  // namespace gpufleet::cli
