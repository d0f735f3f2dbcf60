#include "reports/text_report.hpp"

#include <fmt/format.h>
#include <utf8/checked.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

namespace gpufleet::reports {
namespace {

constexpr std::size_t field_indent = 2;
constexpr std::size_t label_width = 11;
constexpr std::size_t widest_bar = 30;
constexpr std::size_t narrowest_bar = 5;
constexpr std::size_t narrowest_text = 8;

std::string without_controls(std::string_view text) {
  std::string clean;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(clean));
  for (std::size_t index = 0; index < clean.size(); ++index) {
    const auto byte = static_cast<unsigned char>(clean[index]);
    const bool c1 = byte == 0xc2 && index + 1 < clean.size() && static_cast<unsigned char>(clean[index + 1]) < 0xa0;
    if (c1) clean.erase(index, 1);
    if (c1 || byte < 0x20 || byte == 0x7f) clean[index] = ' ';
  }
  return clean;
}

/// The bytes of the first so many characters.
std::size_t bytes_of_characters(std::string_view text, std::size_t characters) {
  auto end = text.begin();
  for (; characters > 0 && end != text.end(); --characters) utf8::next(end, text.end());
  return static_cast<std::size_t>(end - text.begin());
}

/// Removes one line's worth from the front of the text.
std::string_view take_line(std::string_view& text, std::size_t width) {
  std::size_t end = bytes_of_characters(text, width);
  if (const auto space = text.rfind(' ', end); end < text.size() && space != std::string_view::npos && space > 0) {
    end = space;
  }
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ', end)));
  return taken;
}

std::string painted(std::string_view text, Severity severity) {
  constexpr std::array<std::string_view, 5> codes{"", "1", "32", "33", "31"};
  if (severity == Severity::plain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(severity)), text);
}

}  // namespace

std::size_t TextReport::room(std::size_t indent) const {
  if (terminal_.columns == 0) return std::numeric_limits<std::size_t>::max();
  // The last column stays empty, because terminals differ in what filling it does to the cursor.
  return std::max(terminal_.columns, indent + 1 + narrowest_text) - indent - 1;
}

void TextReport::add(const std::string& lead, std::size_t indent, std::string_view text, Severity severity) {
  const std::string clean = without_controls(text);
  std::string start = lead;
  for (std::string_view rest = clean; !rest.empty(); start.assign(indent, ' ')) {
    lines_.push_back(start + painted(take_line(rest, room(indent)), terminal_.color ? severity : Severity::plain));
  }
}

void TextReport::line(std::string_view text, Severity severity, std::size_t indent) {
  add(std::string(indent, ' '), indent, text, severity);
}

void TextReport::field(std::string_view label, std::string_view text, Severity severity) {
  add(fmt::format("{:{}}{:{}}", "", field_indent, label, label_width), field_indent + label_width, text, severity);
}

void TextReport::fields(std::string_view label, const std::vector<std::string>& texts, Severity severity) {
  for (const std::string& text : texts) field(std::exchange(label, ""), text, severity);
}

void TextReport::progress(std::string_view label, std::int64_t done, std::int64_t total, Severity severity) {
  const auto part = [&](std::size_t whole) {
    return total == 0 ? whole : whole * static_cast<std::size_t>(done) / static_cast<std::size_t>(total);
  };
  const std::string figures = fmt::format("{}/{} ({}%)", done, total, part(100));
  // The bar's width must not change as the figures grow.
  const std::size_t beside = fmt::format("[] {0}/{0} (100%)", total).size();
  const std::size_t width = std::min(widest_bar, std::max(room(field_indent + label_width), beside) - beside);
  if (width < narrowest_bar) return field(label, figures, severity);
  std::string bar;
  for (std::size_t cell = 0; cell < width; ++cell) {
    bar += cell < part(width) ? (terminal_.unicode ? "█" : "#") : (terminal_.unicode ? "░" : "-");
  }
  field(label, fmt::format("[{}] {}", bar, figures), severity);
}

void TextReport::put_first(std::string_view text, Severity severity) {
  const auto others = std::ssize(lines_);
  line(text, severity);
  std::rotate(lines_.begin(), lines_.begin() + others, lines_.end());
}

void TextReport::gap() {
  if (!lines_.empty() && !lines_.back().empty()) lines_.emplace_back();
}

std::string TextReport::text() const {
  std::string text;
  for (const std::string& each : lines_) text.append(each).push_back('\n');
  return text;
}

std::string or_none(const std::string& name) {
  return name.empty() ? "none" : name;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string first_few(const std::vector<std::string>& names, std::size_t limit) {
  std::string text;
  for (std::size_t index = 0; index < std::min(limit, names.size()); ++index) {
    text.append(index == 0 ? "" : ", ").append(names[index]);
  }
  return names.size() > limit ? fmt::format("{} and {} more", text, names.size() - limit) : text;
}

}  // namespace gpufleet::reports
