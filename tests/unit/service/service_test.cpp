#include <gmock/gmock.h>

#include "cli/logging.hpp"
#include "cli/probes.hpp"

namespace gpufleet::cli {
namespace {

using namespace std::chrono_literals;

std::string logged(bool json, std::string_view text) {
  spdlog::details::log_msg message("gpufleet", spdlog::level::warn, {text.data(), text.size()});
  message.time = WallTime(1'800'000'000'045ms);
  spdlog::memory_buf_t out;
  make_log_formatter(json)->format(message, out);
  return fmt::to_string(out);
}

TEST(Logging, AnyMessageIsOneLine) {
  EXPECT_EQ(logged(true, "a \"b\"\n\\ \xFF"),
            "{\"ts\":\"2027-01-15T08:00:00.045Z\",\"level\":\"warning\",\"msg\":\"a \\\"b\\\"\\n\\\\ \uFFFD\"}\n");
  EXPECT_EQ(logged(false, "a\nb\x1B[0m"), "2027-01-15T08:00:00.045Z warning a b [0m\n");
}

TEST(Logging, UpstreamsLevelsAreUnderstood) {
  EXPECT_EQ(parse_log_level("info"), spdlog::level::info);
  EXPECT_EQ(parse_log_level("5"), spdlog::level::debug);
  EXPECT_EQ(parse_log_level("panic"), spdlog::level::err);
  EXPECT_FALSE(parse_log_level("loud"));
}

TEST(Probes, HealthFailsAfterALongSilenceAndRecovers) {
  Probes probes;
  const SteadyTime start(1h);
  probes.alive(start);
  EXPECT_EQ(probes.health(start + 60s), "ok");
  EXPECT_EQ(probes.health(start + 90s), failure("the controller has not answered for 1m30s"));
  probes.alive(start + 90s);
  EXPECT_EQ(probes.health(start + 91s), "ok");
}

TEST(Probes, ReadinessSaysWhatItWaitsFor) {
  Probes probes;
  EXPECT_EQ(probes.readiness(), failure("waiting for the API server"));
  probes.set_waiting_for(nullptr);
  EXPECT_EQ(probes.readiness(), "ok");
}

}  // namespace
}  // namespace gpufleet::cli
