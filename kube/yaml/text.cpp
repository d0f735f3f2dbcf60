#include "kube/yaml/text.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

namespace gpufleet::kube {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  constexpr std::array<std::uint32_t, 4> lead{0, 0xC0, 0xE0, 0xF0};
  std::size_t trailing = 1;
  if (code >= 0x800) trailing = code < 0x10000 ? 2 : 3;
  text += static_cast<char>(lead.at(trailing) | code >> (6 * trailing));
  while (trailing-- > 0) text += static_cast<char>(0x80 | (code >> (6 * trailing) & 0x3F));
}

/// A lone surrogate comes out as invalid UTF-8, which the caller reports.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t index) -> std::uint32_t {
    if (index + 1 >= bytes.size()) return 0;
    const std::uint32_t first = static_cast<unsigned char>(bytes[index]);
    const std::uint32_t second = static_cast<unsigned char>(bytes[index + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (std::size_t index = 0; index < bytes.size(); index += 2) {
    std::uint32_t code = unit(index);
    if ((code & 0xFC00) == 0xD800 && (unit(index + 2) & 0xFC00) == 0xDC00) {
      index += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(index) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

bool is_control(char byte) {
  return static_cast<unsigned char>(byte) < 0x20 || byte == 0x7F;
}

}  // namespace

Result<std::string> read_file(const std::filesystem::path& file) {
  const auto unreadable = [&] {
    return failure(fmt::format("cannot read {}: {}", file.string(), std::generic_category().message(errno)));
  };
  const bool standard_input = file == "-";
  const std::unique_ptr<FILE, int (*)(FILE*)> opened(standard_input ? nullptr : std::fopen(file.c_str(), "rbe"),
                                                     std::fclose);
  FILE* input = standard_input ? stdin : opened.get();
  if (input == nullptr) return unreadable();
  std::string bytes;
  std::array<char, 16384> chunk{};
  while (const std::size_t size = std::fread(chunk.data(), 1, chunk.size(), input)) {
    bytes.append(chunk.data(), size);
    if (bytes.size() > max_file_bytes) {
      return failure(fmt::format("{}: larger than the limit of {} MiB", file.string(), max_file_bytes >> 20));
    }
  }
  if (std::ferror(input) != 0) return unreadable();
  return bytes;
}

Result<std::string> normalise_text(std::string_view bytes) {
  std::string converted;
  if (bytes.size() >= 2) {
    const bool big_endian = bytes.starts_with("\xFE\xFF") || bytes[0] == 0;
    if (big_endian || bytes.starts_with("\xFF\xFE") || bytes[1] == 0) bytes = converted = from_utf16(bytes, big_endian);
  }
  std::string text;
  text.reserve(bytes.size());
  for (int number = 1; !bytes.empty(); ++number) {
    std::string_view line = bytes.substr(0, bytes.find_first_of("\r\n"));
    bytes.remove_prefix(line.size());
    // Files joined with cat have a mark at the start of each.
    while (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (!simdjson::validate_utf8(line.data(), line.size())) {
      return failure(fmt::format("{}: the text is not UTF-8 or UTF-16; save it as UTF-8", number));
    }
    if (std::any_of(line.begin(), line.end(), [](char byte) { return byte != '\t' && is_control(byte); })) {
      return failure(fmt::format("{}: a control character; is this a text file?", number));
    }
    text += line;
    if (bytes.empty()) break;
    text += '\n';
    bytes.remove_prefix(bytes.starts_with("\r\n") ? 2 : 1);
  }
  return text;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const std::size_t first = text.find_first_not_of(space);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::string one_line(std::string_view text, std::size_t limit) {
  text = trim(text);
  const bool cut = text.size() > limit;
  while (cut && limit > 0 && (text[limit] & 0xC0) == 0x80) --limit;  // not inside a character
  std::string line(text.substr(0, limit));
  std::replace_if(line.begin(), line.end(), is_control, ' ');
  return cut ? line + "..." : line;
}

}  // namespace gpufleet::kube
