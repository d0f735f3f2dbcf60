#include "cli/common/terminal.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace gpufleet::cli {
namespace {

std::string_view terminal_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = terminal_variable(name);
    if (!locale.empty()) return locale.ends_with("UTF-8") || locale.ends_with("utf8");
  }
  return false;
}

}  // namespace

reports::Terminal stdout_terminal() {
  reports::Terminal terminal;
  if (isatty(STDOUT_FILENO) == 0 || terminal_variable("TERM") == "dumb") return terminal;
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  terminal.interactive = true;
  terminal.color = terminal_variable("NO_COLOR").empty();
  terminal.unicode = locale_is_utf8();
  terminal.columns = size.ws_col == 0 ? 80 : size.ws_col;
  terminal.rows = size.ws_row == 0 ? 24 : size.ws_row;
  return terminal;
}

std::string Screen::redraw(const reports::TextReport& report, const reports::Terminal& terminal, bool last) {
  std::vector<std::string> lines = report.lines();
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

}  // namespace gpufleet::cli
