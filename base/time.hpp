#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace gpufleet {

using Duration = std::chrono::milliseconds;
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;
using SteadyTime = std::chrono::time_point<std::chrono::steady_clock, Duration>;

std::string format_time(WallTime time);  // RFC 3339 in UTC, whole seconds
Result<WallTime> parse_time(std::string_view rfc3339);
std::string format_duration(Duration duration);          // "1h30m"
Result<Duration> parse_duration(std::string_view text);  // "90s", "1h30m", "1.5h", "250ms"

}  // namespace gpufleet
