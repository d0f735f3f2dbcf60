#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpufleet::reports {

/// What the output can show. The defaults are those of a pipe.
struct Terminal {
  bool interactive = false;
  bool color = false;
  bool unicode = false;
  std::size_t columns = 0;  // zero: lines are not wrapped
  std::size_t rows = 0;

  bool operator==(const Terminal&) const = default;
};

enum class Severity : std::uint8_t { plain, strong, good, warning, bad };

/// Text for people, wrapped to the terminal. Control characters in what it is given are shown as spaces.
class TextReport {
 public:
  explicit TextReport(Terminal terminal) : terminal_(terminal) {}

  void line(std::string_view text, Severity severity = Severity::plain, std::size_t indent = 0);
  /// An indented label with its text in a column beside it. With no text, nothing.
  void field(std::string_view label, std::string_view text, Severity severity = Severity::plain);
  /// A field for each text, of which only the first shows the label.
  void fields(std::string_view label, const std::vector<std::string>& texts, Severity severity = Severity::plain);
  void progress(std::string_view label, std::int64_t done, std::int64_t total, Severity severity);
  /// A line above all the others.
  void put_first(std::string_view text, Severity severity);
  /// An empty line, unless this is the top or there is one already.
  void gap();

  const std::vector<std::string>& lines() const { return lines_; }
  std::string text() const;

 private:
  void add(const std::string& lead, std::size_t indent, std::string_view text, Severity severity);
  std::size_t room(std::size_t indent) const;

  Terminal terminal_;
  std::vector<std::string> lines_;
};

/// The name, or "none" if it is empty.
std::string or_none(const std::string& name);
/// "1 node", "2 nodes".
std::string counted(std::int64_t count, std::string_view noun);
/// "a, b, c and 4 more".
std::string first_few(const std::vector<std::string>& names, std::size_t limit);

}  // namespace gpufleet::reports
