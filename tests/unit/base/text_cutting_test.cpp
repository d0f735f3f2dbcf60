#include "base/text.hpp"

#include <gtest/gtest.h>

namespace gpufleet {
namespace {

TEST(Text, ACutSplitsNoCharacter) {
  EXPECT_EQ(cut_between_characters("a😀b", 0), "");
  for (const std::size_t limit : {1, 2, 3, 4}) EXPECT_EQ(cut_between_characters("a😀b", limit), "a");
  EXPECT_EQ(cut_between_characters("a😀b", 5), "a😀");
  EXPECT_EQ(cut_between_characters("a😀b", 6), "a😀b");
}

TEST(Text, WhatIsNotUtf8IsCutAtTheLimit) {
  EXPECT_EQ(cut_between_characters("caf\xE9 au lait", 7), "caf\xE9 au");
}

TEST(Text, OneLineHasNoControlCharactersAndMarksACut) {
  EXPECT_EQ(one_line(" a\nb\x7Fé\r\n"), "a b é");
  EXPECT_EQ(one_line("aéé", 4), "aé...");
  EXPECT_EQ(one_line(" \t"), "");
}

}  // namespace
}  // namespace gpufleet
