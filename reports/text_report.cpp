#include "cli/common/page.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace gpufleet::cli {
namespace {

constexpr std::size_t field_indent = 2;
constexpr std::size_t label_width = 11;
constexpr std::size_t widest_bar = 30;
constexpr std::size_t narrowest_bar = 5;
constexpr std::size_t narrowest_text = 8;

std::string_view page_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = page_variable(name);
    if (!locale.empty()) return locale.ends_with("UTF-8") || locale.ends_with("utf8");
  }
  return false;
}

std::string without_controls(std::string_view text) {
  std::string clean(text);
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
  for (std::size_t index = 0; index < text.size(); ++index) {
    const bool starts_character = (static_cast<unsigned char>(text[index]) & 0xc0U) != 0x80U;
    if (starts_character && characters-- == 0) return index;
  }
  return text.size();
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

std::string painted(std::string_view text, Tone tone) {
  constexpr std::array<std::string_view, 5> codes{"", "1", "32", "33", "31"};
  if (tone == Tone::plain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(tone)), text);
}

}  // namespace

Terminal Terminal::of_stdout() {
  Terminal terminal;
  if (isatty(STDOUT_FILENO) == 0 || page_variable("TERM") == "dumb") return terminal;
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  terminal.interactive = true;
  terminal.color = page_variable("NO_COLOR").empty();
  terminal.unicode = locale_is_utf8();
  terminal.columns = size.ws_col == 0 ? 80 : size.ws_col;
  terminal.rows = size.ws_row == 0 ? 24 : size.ws_row;
  return terminal;
}

std::size_t Page::room(std::size_t indent) const {
  if (terminal_.columns == 0) return std::numeric_limits<std::size_t>::max();
  // The last column stays empty, because terminals differ in what filling it does to the cursor.
  return std::max(terminal_.columns, indent + 1 + narrowest_text) - indent - 1;
}

void Page::add(const std::string& lead, std::size_t indent, std::string_view text, Tone tone) {
  const std::string clean = without_controls(text);
  std::string start = lead;
  for (std::string_view rest = clean; !rest.empty(); start.assign(indent, ' ')) {
    lines_.push_back(start + painted(take_line(rest, room(indent)), terminal_.color ? tone : Tone::plain));
  }
}

void Page::line(std::string_view text, Tone tone, std::size_t indent) {
  add(std::string(indent, ' '), indent, text, tone);
}

void Page::field(std::string_view label, std::string_view text, Tone tone) {
  add(fmt::format("{:{}}{:{}}", "", field_indent, label, label_width), field_indent + label_width, text, tone);
}

void Page::fields(std::string_view label, const std::vector<std::string>& texts, Tone tone) {
  for (const std::string& text : texts) field(std::exchange(label, ""), text, tone);
}

void Page::progress(std::string_view label, std::int64_t done, std::int64_t total, Tone tone) {
  const auto part = [&](std::size_t whole) {
    return total == 0 ? whole : whole * static_cast<std::size_t>(done) / static_cast<std::size_t>(total);
  };
  const std::string figures = fmt::format("{}/{} ({}%)", done, total, part(100));
  // The bar's width must not change as the figures grow.
  const std::size_t beside = fmt::format("[] {0}/{0} (100%)", total).size();
  const std::size_t width = std::min(widest_bar, std::max(room(field_indent + label_width), beside) - beside);
  if (width < narrowest_bar) return field(label, figures, tone);
  std::string bar;
  for (std::size_t cell = 0; cell < width; ++cell) {
    bar += cell < part(width) ? (terminal_.unicode ? "█" : "#") : (terminal_.unicode ? "░" : "-");
  }
  field(label, fmt::format("[{}] {}", bar, figures), tone);
}

void Page::put_first(std::string_view text, Tone tone) {
  const auto others = std::ssize(lines_);
  line(text, tone);
  std::rotate(lines_.begin(), lines_.begin() + others, lines_.end());
}

void Page::gap() {
  if (!lines_.empty() && !lines_.back().empty()) lines_.emplace_back();
}

std::string Page::text() const {
  std::string text;
  for (const std::string& each : lines_) text.append(each).push_back('\n');
  return text;
}

std::string Screen::redraw(const Page& page, const Terminal& terminal, bool last) {
  std::vector<std::string> lines = page.lines();
  // The cursor cannot return to a line that has scrolled away.
  if (const std::size_t fit = std::max<std::size_t>(terminal.rows, 2) - 1; !last && lines.size() > fit) {
    const std::size_t hidden = lines.size() - fit + 1;
    lines.resize(fit);
    lines.back() = fmt::format("... {} more lines", hidden);
  }
  if (lines == shown_ && terminal == terminal_) return {};
  std::string bytes;
  // A window of another size has rearranged the lines in a way that we cannot know.
  if (!shown_.empty()) bytes = terminal == terminal_ ? fmt::format("\r\x1b[{}A", shown_.size()) : "\x1b[H";
  for (const std::string& each : lines) bytes.append(each).append("\x1b[K\n");
  shown_ = std::move(lines);
  terminal_ = terminal;
  return bytes + "\x1b[J";
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string first_few(const Json& names, std::size_t limit) {
  std::string text;
  for (std::size_t index = 0; index < std::min(limit, names.size()); ++index) {
    text.append(index == 0 ? "" : ", ").append(text_at(names[index], {}));
  }
  return names.size() > limit ? fmt::format("{} and {} more", text, names.size() - limit) : text;
}

}  // namespace gpufleet::cli
