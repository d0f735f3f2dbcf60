#include "kube/yaml/yaml_scalar.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

namespace gpufleet::kube {
namespace {

template <class Number, class... Base>
std::optional<Number> whole_text_as(std::string_view text, Base... base) {
  Number number{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (result.ec != std::errc{} || result.ptr != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<std::uint64_t> yaml_magnitude(std::string_view digits) {
  if (digits.size() < 2 || digits[0] != '0') return whole_text_as<std::uint64_t>(digits, 10);
  if (digits[1] == 'x' || digits[1] == 'X') return whole_text_as<std::uint64_t>(digits.substr(2), 16);
  if (digits[1] == 'o' || digits[1] == 'O') return whole_text_as<std::uint64_t>(digits.substr(2), 8);
  if (digits[1] == 'b' || digits[1] == 'B') return whole_text_as<std::uint64_t>(digits.substr(2), 2);
  return whole_text_as<std::uint64_t>(digits, 8);
}

std::optional<Json> yaml_number(std::string text) {
  std::erase(text, '_');
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.erase(0, 1);
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  if (const auto magnitude = yaml_magnitude(text)) {
    constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
    if (!negative && *magnitude > largest) return Json(*magnitude);
    if (*magnitude <= largest + 1) return Json(static_cast<std::int64_t>(negative ? 0 - *magnitude : *magnitude));
  }
  const auto real = whole_text_as<double>(text);
  if (!real) return std::nullopt;
  const double value = negative ? -*real : *real;
  // kubectl goes through JSON, which writes 2.0 as 2.
  if (std::trunc(value) == value && *real < 9e15) return Json(static_cast<std::int64_t>(value));
  return Json(value);
}

}  // namespace

Json plain_scalar(const std::string& text) {
  const auto among = [&](std::initializer_list<std::string_view> words) {
    return std::find(words.begin(), words.end(), text) != words.end();
  };
  if (among({"", "~", "null", "Null", "NULL"})) return nullptr;
  if (among({"y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"})) return true;
  if (among({"n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"})) return false;
  if (text.find_first_of("0123456789+-.") != 0) return text;
  return yaml_number(text).value_or(Json(text));
}

}  // namespace gpufleet::kube
