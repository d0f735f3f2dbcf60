#pragma once

#include <vector>

#include "base/json.hpp"

namespace gpufleet::cli {

/// What standard output can show. The defaults are those of a pipe.
struct Terminal {
  bool interactive = false;
  bool color = false;
  bool unicode = false;
  std::size_t columns = 0;  // zero: lines are not wrapped
  std::size_t rows = 0;

  static Terminal of_stdout();
  bool operator==(const Terminal&) const = default;
};

enum class Tone : std::uint8_t { plain, strong, good, warning, bad };

/// Text for people, wrapped to the terminal. Control characters in what it is given are shown as spaces.
class Page {
 public:
  explicit Page(Terminal terminal) : terminal_(terminal) {}

  void line(std::string_view text, Tone tone = Tone::plain, std::size_t indent = 0);
  /// An indented label with its text in a column beside it. With no text, nothing.
  void field(std::string_view label, std::string_view text, Tone tone = Tone::plain);
  /// A field for each text, of which only the first shows the label.
  void fields(std::string_view label, const std::vector<std::string>& texts, Tone tone = Tone::plain);
  void progress(std::string_view label, std::int64_t done, std::int64_t total, Tone tone);
  /// A line above all the others.
  void put_first(std::string_view text, Tone tone);
  /// An empty line, unless this is the top or there is one already.
  void gap();

  const std::vector<std::string>& lines() const { return lines_; }
  std::string text() const;

 private:
  void add(const std::string& lead, std::size_t indent, std::string_view text, Tone tone);
  std::size_t room(std::size_t indent) const;

  Terminal terminal_;
  std::vector<std::string> lines_;
};

/// Draws each page over the one before. It sets no terminal mode, so there is nothing to restore however we end.
class Screen {
 public:
  /// The bytes to write; none if nothing changed. A page that is not the last is cut to the window's height.
  std::string redraw(const Page& page, const Terminal& terminal, bool last);

 private:
  std::vector<std::string> shown_;
  Terminal terminal_;
};

/// "1 node", "2 nodes".
std::string counted(std::int64_t count, std::string_view noun);
/// "a, b, c and 4 more", from an array of strings.
std::string first_few(const Json& names, std::size_t limit = 5);

}  // namespace gpufleet::cli
