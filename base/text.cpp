#include "base/text.hpp"

#include <fmt/format.h>
#include <utf8/core.h>

#include <algorithm>

namespace gpufleet {

std::string_view cut_between_characters(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return text;
  constexpr std::size_t longest_character = 4;
  const std::string_view start = text.substr(0, limit);
  const std::string_view valid(start.begin(), utf8::find_invalid(start.begin(), start.end()));
  // If a character's length or more is left over, the text was not UTF-8 before the cut.
  return start.size() - valid.size() < longest_character ? valid : start;
}

std::string abridge(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  constexpr std::string_view mark = "...";
  return fmt::format("{}{}", cut_between_characters(text, limit - mark.size()), mark);
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const std::size_t first = text.find_first_not_of(space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::string one_line(std::string_view text, std::size_t limit) {
  text = trim(text);
  std::string line(cut_between_characters(text, limit));
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; };
  std::replace_if(line.begin(), line.end(), is_control, ' ');
  // Terminals also obey U+0080 to U+009F.
  for (auto lead = line.find('\xC2'); lead != std::string::npos; lead = line.find('\xC2', lead + 1)) {
    if ((static_cast<unsigned char>(line[lead + 1]) & 0xE0U) == 0x80) line[lead] = line[lead + 1] = ' ';
  }
  return text.size() > limit ? line + "..." : line;
}

}  // namespace gpufleet
