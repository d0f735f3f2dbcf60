#include "reports/text_report.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/common/terminal.hpp"

namespace gpufleet::reports {
namespace {

TEST(TextReport, WrapsBetweenWordsAndNeverInsideACharacter) {
  TextReport report({.columns = 24});
  report.field("Reason", "one two three ääääääääääää");
  EXPECT_THAT(report.lines(), testing::ElementsAre("  Reason     one two", "             three",
                                                   "             ääääääääää", "             ää"));
}

TEST(TextReport, ShowsNoControlCharacterOfAClustersText) {
  TextReport report({});
  report.line("a\x1b[2Jb\nc\xc2\x9bz", Severity::bad);
  EXPECT_EQ(report.text(), "a [2Jb c z\n");
}

TEST(TextReport, TheBarShrinksWithTheWindowAndThenGoes) {
  const auto bar = [](std::size_t columns) {
    TextReport report({.columns = columns});
    report.progress("Nodes", 5, 10, Severity::plain);
    return report.text();
  };
  EXPECT_EQ(bar(39), "  Nodes      [#####-----] 5/10 (50%)\n");
  EXPECT_EQ(bar(30), "  Nodes      5/10 (50%)\n");
}

TEST(Screen, DrawsOverItsLastPageAndNeverPastTheWindow) {
  const Terminal terminal{.interactive = true, .columns = 40, .rows = 3};
  TextReport report(terminal);
  report.line("a");
  cli::Screen screen;
  EXPECT_EQ(screen.redraw(report, terminal, false), "a\x1b[K\n\x1b[J");
  EXPECT_EQ(screen.redraw(report, terminal, false), "");
  report.line("b");
  report.line("c");
  EXPECT_EQ(screen.redraw(report, terminal, false), "\r\x1b[1Aa\x1b[K\n... 2 more lines\x1b[K\n\x1b[J");
  EXPECT_EQ(screen.redraw(report, terminal, true), "\r\x1b[2Aa\x1b[K\nb\x1b[K\nc\x1b[K\n\x1b[J");
}

}  // namespace
}  // namespace gpufleet::reports
