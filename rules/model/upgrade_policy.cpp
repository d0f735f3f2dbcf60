#include "rules/model/upgrade_policy.hpp"

#include <charconv>

namespace gpufleet::rules {

Result<Share> Share::parse(const Json& int_or_percent) {
  constexpr std::int64_t largest = 2'147'483'647;
  Share share{-1, int_or_percent.is_string()};
  if (int_or_percent.is_number_integer()) share.value = int_or_percent.get<std::int64_t>();
  if (share.percent) {
    const std::string_view text = int_or_percent.get_ref<const std::string&>();
    if (text.ends_with('%') && text.find_first_not_of("0123456789") == text.size() - 1)
      std::from_chars(text.begin(), text.end(), share.value);
  }
  if (share.value >= 0 && share.value <= largest) return share;
  return failure(shown(int_or_percent) + " is neither a number of nodes like 3 nor a percentage like 25%");
}

}  // namespace gpufleet::rules
