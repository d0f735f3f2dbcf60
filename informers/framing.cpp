#include "informers/framing.hpp"

#include <charconv>
#include <cstring>

#include "base/json.hpp"

namespace gpufleet::informers {
namespace {

constexpr std::string_view json_spaces = " \t\r\n";
constexpr std::size_t usual_line = std::size_t{128} * 1024;

/// Steps over JSON values by their quotes and brackets alone.
class Skimmer {
 public:
  explicit Skimmer(std::string_view text) : next_(text.data()), end_(text.data() + text.size()) {}

  /// Calls visit(key), which must step over the value, for each member. False if the object is broken.
  template <class Visit>
  bool members(Visit visit) {
    return sequence('{', '}', [&] {
      const auto key = value();
      return key.size() >= 2 && key.front() == '"' && take(':') && visit(key.substr(1, key.size() - 2));
    });
  }

  template <class Visit>
  bool sequence(char open, char close, Visit visit) {
    if (!take(open)) return false;
    if (take(close)) return true;
    do {
      if (!visit()) return false;
    } while (take(','));
    return take(close);
  }

  /// The next value, or nothing if the text ends inside it.
  std::string_view value() {
    const char first = peek();
    const char* start = next_;
    if (first == '"') {
      if (!skip_string()) return {};
    } else if (first == '{' || first == '[') {
      if (!skip_nested()) return {};
    } else {
      while (next_ != end_ && *next_ != ',' && *next_ != '}' && *next_ != ']') ++next_;
    }
    return {start, next_};
  }

  char peek() {
    while (next_ != end_ && json_spaces.find(*next_) != std::string_view::npos) ++next_;
    return next_ == end_ ? '\0' : *next_;
  }

 private:
  bool take(char wanted) {
    if (peek() != wanted) return false;
    ++next_;
    return true;
  }

  bool skip_string() {
    const char* quote = next_;
    while (true) {
      quote = static_cast<const char*>(std::memchr(quote + 1, '"', static_cast<std::size_t>(end_ - quote - 1)));
      if (quote == nullptr) return false;
      const char* escapes = quote;
      while (escapes[-1] == '\\') --escapes;
      if ((quote - escapes) % 2 == 0) break;
    }
    next_ = quote + 1;
    return true;
  }

  bool skip_nested() {
    std::size_t depth = 0;
    while (next_ != end_) {
      const char byte = *next_;
      if (byte == '"') {
        if (!skip_string()) return false;
        continue;
      }
      ++next_;
      if (byte == '{' || byte == '[') ++depth;
      if ((byte == '}' || byte == ']') && --depth == 0) return true;
    }
    return false;
  }

  const char* next_;
  const char* end_;
};

}  // namespace

Result<void> LineFramer::feed(std::string_view chunk, const Line& line) {
  while (!chunk.empty()) {
    const std::size_t end = chunk.find('\n');
    std::string_view text = chunk.substr(0, end);
    if (partial_.size() + text.size() > largest_object) return failure(too_large_an_object);
    if (end == std::string_view::npos) {
      partial_.append(text);
      break;
    }
    chunk.remove_prefix(end + 1);
    if (!partial_.empty()) text = partial_.append(text);
    auto outcome = text.find_first_not_of(json_spaces) == std::string_view::npos ? Result<void>() : line(text);
    partial_.clear();
    if (partial_.capacity() > usual_line) reset();
    if (!outcome) return outcome;
  }
  return {};
}

Result<Page> split_page(std::string_view text) {
  Page page;
  Json metadata;
  bool has_items = false;
  Skimmer skimmer(text);
  const bool whole = skimmer.members([&](std::string_view key) {
    if (key == "items" && skimmer.peek() == '[') {
      has_items = true;
      return skimmer.sequence('[', ']', [&] { return !page.items.emplace_back(skimmer.value()).empty(); });
    }
    const auto value = skimmer.value();
    if (key == "items") has_items = value.starts_with("null");
    if (key == "metadata") metadata = Json::parse(value, nullptr, false);
    return !value.empty();
  });
  if (!whole) return failure("the answer is not a complete JSON object");
  page.version = text_at(metadata, {"resourceVersion"});
  page.continue_token = text_at(metadata, {"continue"});
  // Taking any other answer for an empty list would report every object as deleted.
  if (!has_items || page.version.empty()) return failure("the answer is not a list with items and a resourceVersion");
  return page;
}

std::string_view raw_member(std::string_view object, std::string_view key) {
  std::string_view found;
  Skimmer skimmer(object);
  skimmer.members([&](std::string_view candidate) {
    const auto value = skimmer.value();
    if (candidate == key) found = value;
    return candidate != key && !value.empty();
  });
  return found;
}

std::uint64_t version_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? number : 0;
}

}  // namespace gpufleet::informers
