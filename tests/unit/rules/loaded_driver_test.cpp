#include "rules/model/loaded_driver.hpp"

#include <gtest/gtest.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

TEST(LoadedDriver, AnOrphanCountsUnlessItsNodeIsInAnotherPool) {
  const std::vector pods{std::make_shared<const Pod>(Pod{.scheduled = true, .app = "former", .ready = true})};
  const auto in_pool = [](const char* pool) { return Node{.labels = Labels(StringMap{{label::pool, pool}})}; };
  EXPECT_TRUE(loaded_driver(Node{}, pods));
  EXPECT_TRUE(loaded_driver(in_pool("former"), pods));
  EXPECT_FALSE(loaded_driver(in_pool("present"), pods));
}

}  // namespace
}  // namespace gpufleet::rules
