#include "kube/http/escape.hpp"

#include <gtest/gtest.h>

namespace gpufleet::kube {
namespace {

TEST(Escape, OnlyUnreservedCharactersStay) {
  EXPECT_EQ(escape("aZ09-._~"), "aZ09-._~");
  EXPECT_EQ(escape("a/b=c d+é"), "a%2Fb%3Dc%20d%2B%C3%A9");
  EXPECT_EQ(escape(std::string_view("a\0b", 3)), "a%00b");
  EXPECT_EQ(escape(std::string_view("abc").substr(0, 0)), "");
}

}  // namespace
}  // namespace gpufleet::kube
