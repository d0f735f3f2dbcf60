#include "informers/framing.hpp"

#include <simdjson.h>

#include <charconv>
#include <cstring>
#include <utility>

#include "base/json.hpp"

namespace gpufleet::informers {
namespace {

constexpr std::string_view json_spaces = " \t\r\n";
constexpr std::size_t usual_line = std::size_t{128} * 1024;

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(json_spaces)));
  return text.substr(0, text.find_last_not_of(json_spaces) + 1);
}

/// For the text of an object up to the bracket that opens one of its members.
bool opens_items(std::string_view text) {
  return without_spaces(text.substr(0, text.rfind(':'))).ends_with(R"("items")");
}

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

/// Returns `end` if the string goes on.
inline const char* PageFramer::past_string(const char* next, const char* end) {
  // Most of a page is strings, so this jumps from quote to quote.
  while (true) {
    const auto* const found = static_cast<const char*>(std::memchr(next, '"', end - next));
    const char* const quote = found != nullptr ? found : end;
    const char* backslashes = quote;
    while (backslashes != next && backslashes[-1] == '\\') --backslashes;
    const bool escaped = (quote - backslashes) % 2 != 0;
    if (found == nullptr) {
      escaped_ = escaped;
      in_string_ = true;
      return end;
    }
    next = quote + 1;
    if (!escaped) return next;
  }
}

/// The first letter that opens an array in the page or ends one of the items, or else `end`.
const char* PageFramer::end_of_part(const char* next, const char* end) {
  if (std::exchange(in_string_, false)) next = past_string(next + (std::exchange(escaped_, false) ? 1 : 0), end);
  while (next != end) {
    const char letter = *next;
    if (letter == '"') {
      next = past_string(next + 1, end);
      continue;
    }
    if (letter == '{' || letter == '[') {
      if (++depth_ == 2 && letter == '[') break;
    } else if (letter == '}' || letter == ']') {
      if (depth_-- == 2 && in_items_) break;
    } else if (depth_ == 2 && letter == ',' && in_items_) {
      break;
    }
    ++next;
  }
  return next;
}

void PageFramer::feed(std::string_view chunk, const Item& item) {
  while (!chunk.empty() && !too_large_) {
    const char* const end = chunk.data() + chunk.size();
    const char* const mark = end_of_part(chunk.data(), end);
    std::string& part = (in_items_ ? item_ : envelope_).append(chunk.data(), mark);
    too_large_ = part.size() > largest_object;
    if (mark == end || too_large_) return;
    chunk = {mark + 1, end};
    if (const std::string_view text = without_spaces(item_); !text.empty()) item(text);
    item_.clear();
    if (*mark == ',') continue;
    in_items_ = *mark == '[' && opens_items(envelope_);
    envelope_ += *mark;
  }
}

Result<PageEnd> PageFramer::finish() const {
  if (too_large_) return failure(std::string("a part of the answer cannot be read: ") + too_large_an_object);
  const Json page = Json::parse(envelope_, nullptr, false);
  if (!page.is_object()) return failure("the answer is not a complete JSON object");
  PageEnd end{text_at(page, {"metadata", "resourceVersion"}), text_at(page, {"metadata", "continue"})};
  const auto items = page.find("items");
  const bool all_passed_on = items != page.end() && (items->is_null() || *items == Json::array());
  // Taking any other answer for an empty list would report every object as deleted.
  if (!all_passed_on || end.version.empty())
    return failure("the answer is not a list with items and a resourceVersion");
  return end;
}

std::string metadata_text(std::string_view item, std::string_view key) {
  const simdjson::padded_string padded(item);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document;
  std::string_view text;
  if (parser.iterate(padded).get(document) != simdjson::SUCCESS) return {};
  if (document["metadata"][key].get(text) != simdjson::SUCCESS) return {};
  return std::string(text);
}

std::uint64_t version_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && end == text.data() + text.size() ? number : 0;
}

}  // namespace gpufleet::informers
