#include "lab/demo/display.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

namespace gpufleet::demo {

using namespace std::chrono_literals;

namespace {

struct Look {
  const char* unicode;
  const char* ascii;
  const char* colour;
  const char* name;
};

constexpr std::array<Look, 5> looks{{{"·", ".", "2", "not involved"},
                                     {"■", "#", "32", "done"},
                                     {"□", "o", "34", "waiting"},
                                     {"▲", "^", "33", "cordoned"},
                                     {"×", "X", "1;31", "failed"}}};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string value = variable(name);
    if (!value.empty()) return value.find("UTF-8") != std::string::npos || value.find("utf8") != std::string::npos;
  }
  return false;
}

winsize terminal_size() {
  winsize size{};
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col >= 20 && size.ws_row >= 8;
  return known ? size : winsize{.ws_row = 24, .ws_col = 80};
}

std::size_t count_of(const Frame& frame, Cell cell) {
  return static_cast<std::size_t>(std::count(frame.nodes.begin(), frame.nodes.end(), cell));
}

std::string wrapped(const std::string& text, std::size_t indent, std::size_t width) {
  std::string lines;
  std::string_view rest = text;
  while (rest.size() > width - indent) {
    const auto space = rest.rfind(' ', width - indent);
    if (space == std::string_view::npos) break;
    lines += fmt::format("{}\n{:{}}", rest.substr(0, space), "", indent);
    rest.remove_prefix(space + 1);
  }
  return lines.append(rest);
}

}  // namespace

Display::Display()
    : live_(isatty(STDOUT_FILENO) == 1 && variable("TERM") != "dumb"),
      colour_(live_ && variable("NO_COLOR").empty()),
      unicode_(locale_is_utf8()) {}

std::string Display::styled(const char* code, const std::string& text) const {
  return colour_ ? fmt::format("\033[{}m{}\033[0m", code, text) : text;
}

std::string Display::glyph(Cell cell) const {
  const Look& look = looks[static_cast<std::size_t>(cell)];
  return styled(look.colour, unicode_ ? look.unicode : look.ascii);
}

void Display::print(const std::string& text) {
  fmt::print("{}\n", text);
  std::fflush(stdout);
  drawn_lines_ = 0;
}

void Display::heading(const std::string& text) {
  print("\n" + styled("1", text));
  shown_ = std::chrono::steady_clock::now();
}

void Display::line(const std::string& text) {
  print("  " + text);
}

void Display::verdict(bool kept, const std::string& text) {
  const std::string mark = kept ? styled("32", "ok    ") : styled("1;31", "BROKEN");
  print(fmt::format("  {} {}", mark, live_ ? wrapped(text, 9, terminal_size().ws_col - 1) : text));
}

std::vector<std::string> Display::map_of(const Frame& frame, std::size_t width, std::size_t height) const {
  const std::size_t total = frame.nodes.size();
  const std::size_t per_cell = std::max<std::size_t>(1, (total + width * height - 1) / (width * height));
  std::vector<std::string> rows;
  for (std::size_t first = 0; first < total; first += per_cell) {
    if (first / per_cell % width == 0) rows.emplace_back();
    const Cell* cells = frame.nodes.data();
    rows.back() += glyph(*std::max_element(cells + first, cells + std::min(total, first + per_cell)));
  }
  return rows;
}

std::string Display::progress_of(const Frame& frame) const {
  const std::size_t involved = frame.nodes.size() - count_of(frame, Cell::untouched);
  const std::size_t done = count_of(frame, Cell::done);
  std::string text = fmt::format("{:3}%", involved == 0 ? 100 : 100 * done / involved);
  for (const Cell cell : {Cell::done, Cell::cordoned, Cell::waiting, Cell::failed}) {
    text += fmt::format("  {}{} {}", live_ ? glyph(cell) + " " : "", count_of(frame, cell),
                        looks[static_cast<std::size_t>(cell)].name);
  }
  return text;
}

void Display::draw(const Frame& frame) {
  shown_ = std::chrono::steady_clock::now();
  if (!live_) return line(progress_of(frame) + (frame.note.empty() ? "" : "  (" + frame.note + ")"));

  const winsize size = terminal_size();
  auto rows = map_of(frame, std::min(50, size.ws_col - 4), std::min(8, size.ws_row - 5));
  rows.push_back(progress_of(frame));
  if (!frame.note.empty()) rows.push_back(styled("2", frame.note));
  // Wrapping is off while it draws, because a wrapped row would spoil the count of lines to go back over.
  std::string text = drawn_lines_ > 0 ? fmt::format("\033[{}A\033[?7l", drawn_lines_) : "\033[?7l";
  for (const auto& row : rows) text += fmt::format("\r  {}\033[K\n", row);
  fmt::print("{}\033[J\033[?7h", text);
  std::fflush(stdout);
  drawn_lines_ = rows.size();
}

void Display::show(const Frame& frame) {
  if (std::chrono::steady_clock::now() - shown_ >= (live_ ? 100ms : 3000ms)) draw(frame);
}

void Display::finish(const Frame& frame) {
  draw(frame);
  drawn_lines_ = 0;
}

}  // namespace gpufleet::demo
