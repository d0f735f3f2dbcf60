#include "informers/framing.hpp"

#include <simdjson.h>

#include <charconv>

#include "base/json.hpp"

namespace gpufleet::informers {
namespace {

constexpr std::string_view json_spaces = " \t\r\n";
constexpr std::size_t usual_line = std::size_t{128} * 1024;

/// On-Demand finds where each item ends without reading it, so an item that cannot be decoded spoils no other.
/// Throws simdjson_error if the text is not one JSON object.
Result<Page> read_page(simdjson::padded_string_view text) {
  // Not kept for the next page, since its index grows with the text.
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document = parser.iterate(text);
  Page page;
  Json metadata;
  bool has_items = false;
  for (simdjson::ondemand::field member : document.get_object()) {
    if (member.key() == "metadata") {
      metadata = Json::parse(simdjson::to_json_string(member.value()).value(), nullptr, false);
    } else if (member.key() == "items") {
      const bool is_array = member.value().type().value() == simdjson::ondemand::json_type::array;
      has_items = is_array || member.value().is_null().value();
      if (!is_array) continue;
      for (simdjson::ondemand::value item : member.value().get_array()) {
        page.items.push_back(simdjson::to_json_string(item).value());
      }
    }
  }
  page.version = text_at(metadata, {"resourceVersion"});
  page.continue_token = text_at(metadata, {"continue"});
  // Taking any other answer for an empty list would report every object as deleted.
  if (!has_items || page.version.empty()) return failure("the answer is not a list with items and a resourceVersion");
  return page;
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

Result<Page> split_page(const std::string& text) try {
  // simdjson needs spare bytes after the text. A body that grew chunk by chunk nearly always has them.
  const simdjson::padded_string_view in_place(text);
  if (in_place.padding() >= simdjson::SIMDJSON_PADDING) return read_page(in_place);
  const simdjson::padded_string copy(text);
  Result<Page> page = read_page(copy);
  if (!page) return page;
  for (std::string_view& item : page->items) item = {text.data() + (item.data() - copy.data()), item.size()};
  return page;
} catch (const simdjson::simdjson_error&) {
  return failure("the answer is not a complete JSON object");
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
