#pragma once

// Cuts what the server sends into single objects, so that each is parsed, and can fail, on its own.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace gpufleet::informers {

/// etcd stores at most 1.5 MiB of an object, which JSON's escapes can make six times longer.
inline constexpr std::size_t largest_object = std::size_t{16} << 20U;
inline constexpr const char* too_large_an_object = "it is larger than the limit of 16 MiB";

/// Joins the chunks of a watch into lines.
class LineFramer {
 public:
  using Line = std::function<Result<void>(std::string_view)>;

  /// Passes on each complete line that is not blank. Stops at the first error of `line`, or at too long a line.
  Result<void> feed(std::string_view chunk, const Line& line);
  bool inside_line() const { return !partial_.empty(); }
  void reset() { std::string().swap(partial_); }

 private:
  std::string partial_;
};

/// What a page of a list says beside its items.
struct PageEnd {
  std::string version;
  std::string continue_token;
};

/// Cuts the items out of one page of a list as its chunks arrive, so that only one item is held at a time.
/// simdjson needs a whole document, and the server does not put items on lines. So this follows brackets and strings,
/// and no more of JSON: the parser checks each item, and at the end all that was around them.
class PageFramer {
 public:
  using Item = std::function<void(std::string_view)>;

  void feed(std::string_view chunk, const Item& item);
  /// Fails unless all that was fed is one whole list.
  Result<PageEnd> finish() const;

 private:
  const char* past_string(const char* next, const char* end);
  const char* end_of_part(const char* next, const char* end);

  std::string envelope_;  // the page without its items
  std::string item_;
  int depth_ = 0;
  bool in_items_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
  bool too_large_ = false;
};

/// A string of an item's metadata, such as "name", even if the rest cannot be parsed. Empty if there is none.
std::string metadata_text(std::string_view item, std::string_view key);

/// Zero unless the text is a number, as the resourceVersions of an etcd-backed server are.
std::uint64_t version_number(std::string_view text);

}  // namespace gpufleet::informers
