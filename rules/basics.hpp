#pragma once

#include <chrono>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <tl/expected.hpp>

namespace gpufleet {

using Json = nlohmann::json;
using StringMap = std::map<std::string, std::string, std::less<>>;
using Duration = std::chrono::milliseconds;
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;
using SteadyTime = std::chrono::time_point<std::chrono::steady_clock, Duration>;

/// The error is one line for a person: the cause and, where known, the cure.
template <class T>
using Result = tl::expected<T, std::string>;

inline tl::unexpected<std::string> failure(std::string cause) {
  return tl::unexpected<std::string>(std::move(cause));
}

/// The value under a chain of keys, or null. Like the readers below, it never throws.
const Json& at(const Json& root, std::initializer_list<std::string_view> path);
std::string text_at(const Json& root, std::initializer_list<std::string_view> path);
std::int64_t number_at(const Json& root, std::initializer_list<std::string_view> path, std::int64_t otherwise = 0);
bool flag_at(const Json& root, std::initializer_list<std::string_view> path, bool otherwise = false);

/// Compact JSON. Bytes that are not UTF-8 are replaced, where Json::dump would throw.
std::string to_text(const Json& value);

/// 64-bit FNV-1a as 16 hex digits. It is stored in annotations, so it must never change.
std::string fingerprint(std::string_view text);

std::string format_time(WallTime time);  // RFC 3339 in UTC, whole seconds
Result<WallTime> parse_time(std::string_view rfc3339);
std::string format_duration(Duration duration);          // "1h30m"
Result<Duration> parse_duration(std::string_view text);  // "90s", "1h30m", "1.5h", "250ms"

}  // namespace gpufleet
