#include "base/text.hpp"

#include <gtest/gtest.h>

namespace gpufleet {
namespace {

TEST(Text, ALongTextIsCutBetweenCharacters) {
  EXPECT_EQ(abridge("aéééé", 7), "aé...");
  EXPECT_EQ(abridge("short", 7), "short");
}

}  // namespace
}  // namespace gpufleet
