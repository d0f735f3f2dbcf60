#include <gmock/gmock.h>

#include "base/check.hpp"
#include "base/result.hpp"

namespace gpufleet {
namespace {

TEST(Error, ItsMessageStartsWithItsFieldIfItHasOne) {
  const Result<int> wrong = failure_at("spec.env[0]", "is empty");
  EXPECT_EQ(wrong.error().field, "spec.env[0]");
  EXPECT_EQ(wrong.error().message(), "spec.env[0]: is empty");
  EXPECT_EQ(fmt::format("{}", wrong.error()), "spec.env[0]: is empty");
  EXPECT_EQ(Error{"no answer"}.message(), "no answer");
}

TEST(Check, ThrowsOnlyIfTheExpectationFailsAndNamesItsCaller) {
  EXPECT_NO_THROW(check(true, "a slot has one holder"));
  const std::string expected = fmt::format("check failed at errors_test.cpp:{}: a slot has one holder", __LINE__ + 1);
  const auto broken = [] { check(false, "a slot has one holder"); };
  EXPECT_THAT(broken, testing::ThrowsMessage<CheckFailed>(testing::StrEq(expected)));
}

}  // namespace
}  // namespace gpufleet
