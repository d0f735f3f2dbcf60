#include "base/time.hpp"

#include <cctz/time_zone.h>
#include <fmt/format.h>

#include <array>
#include <charconv>

namespace gpufleet {

std::string format_time(WallTime time) {
  return cctz::format("%Y-%m-%dT%H:%M:%SZ", time, cctz::utc_time_zone());
}

Result<WallTime> parse_time(std::string_view rfc3339) {
  WallTime time;
  if (cctz::parse("%Y-%m-%dT%H:%M:%E*S%Ez", std::string(rfc3339), cctz::utc_time_zone(), &time)) return time;
  return failure(fmt::format("{:?} is not a time like 2030-01-31T22:00:00Z", rfc3339));
}

namespace {
constexpr std::array<std::pair<std::string_view, std::int64_t>, 4> duration_units{
    {{"h", 3'600'000}, {"m", 60'000}, {"s", 1'000}, {"ms", 1}}};
constexpr double longest_duration_ms = 100.0 * 365 * 24 * 3'600'000;
}  // namespace

std::string format_duration(Duration duration) {
  std::string text;
  auto rest = duration.count();
  for (const auto& [unit, size] : duration_units) {
    if (rest >= size && (size > 1 || text.empty())) text += fmt::format("{}{}", rest / size, unit);
    rest %= size;
  }
  return text.empty() ? "0s" : text;
}

Result<Duration> parse_duration(std::string_view text) {
  if (text == "0") return Duration{};
  const auto refusal = [&] { return failure(fmt::format("{:?} is not a duration like 90s, 15m or 1h30m", text)); };
  double total = 0;
  std::string_view rest = text;
  do {
    const auto number = rest.substr(0, rest.find_first_not_of("0123456789."));
    rest.remove_prefix(number.size());
    const auto unit = rest.substr(0, rest.find_first_of("0123456789."));
    rest.remove_prefix(unit.size());
    const auto* known = std::find_if(duration_units.begin(), duration_units.end(),
                                     [&](const auto& entry) { return entry.first == unit; });
    double count = 0;
    const auto [end, error] = std::from_chars(number.begin(), number.end(), count);
    if (error != std::errc{} || end != number.end() || known == duration_units.end()) return refusal();
    total += count * static_cast<double>(known->second);
  } while (!rest.empty());
  if (total > longest_duration_ms) return failure(fmt::format("{:?} is longer than the limit of 100 years", text));
  return Duration(static_cast<std::int64_t>(total));
}

}  // namespace gpufleet
