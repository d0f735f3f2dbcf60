#pragma once

// Cuts what the server sends into single objects, so that each is parsed, and can fail, on its own.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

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

/// One page of a list. The items point into its text.
struct Page {
  std::string version;
  std::string continue_token;
  std::vector<std::string_view> items;
};

Result<Page> split_page(const std::string& text);
Result<Page> split_page(std::string&& text) = delete;  // the items would dangle

/// A string of an item's metadata, such as "name", even if the rest cannot be parsed. Empty if there is none.
std::string metadata_text(std::string_view item, std::string_view key);

/// Zero unless the text is a number, as the resourceVersions of an etcd-backed server are.
std::uint64_t version_number(std::string_view text);

}  // namespace gpufleet::informers
