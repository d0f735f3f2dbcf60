#include "base/time.hpp"

#include <gtest/gtest.h>

namespace gpufleet {
namespace {

using namespace std::chrono_literals;

TEST(Time, DurationsReadAsPeopleWriteThem) {
  EXPECT_EQ(parse_duration("1h30m"), Duration(90min));
  EXPECT_EQ(parse_duration("1.5s"), 1500ms);
  EXPECT_EQ(format_duration(5410s), "1h30m10s");
  for (const char* text : {"", "5", "h", "-1s", "1d", "1.2.3s", "99999999999h"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

}  // namespace
}  // namespace gpufleet
