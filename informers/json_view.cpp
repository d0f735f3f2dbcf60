#include "informers/json_view.hpp"

#include "informers/framing.hpp"

namespace gpufleet::informers {
namespace {

constexpr std::size_t usual_document = std::size_t{128} * 1024;
// The API server accepts 10,000 levels, and an event adds one.
constexpr std::size_t deepest_document = 10'016;

simdjson::dom::parser& parser_for(std::size_t size) {
  thread_local simdjson::dom::parser parser;
  const std::size_t wanted = std::max(size, usual_document);
  // It also shrinks, so that one huge object does not cost memory for ever.
  if (parser.capacity() < wanted || parser.capacity() > 4 * wanted) {
    parser = simdjson::dom::parser();
    if (parser.allocate(wanted, deepest_document) != simdjson::SUCCESS) throw std::bad_alloc();
  }
  return parser;
}

}  // namespace

Result<View> View::parse(std::string_view text) {
  if (text.size() > largest_object) return failure(too_large_an_object);
  if (text.empty()) return failure("it is empty");
  simdjson::dom::element root;
  auto error = parser_for(text.size()).parse(text.data(), text.size()).get(root);
  if (error == simdjson::NUMBER_ERROR) {
    // A custom resource may hold an integer of over 64 bits, which simdjson refuses. This makes a float of it.
    const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth <= deepest_kept; };
    const Json lenient = Json::parse(text, shallow, false);
    if (!lenient.is_discarded()) {
      const std::string again = to_text(lenient);
      error = parser_for(again.size()).parse(again.data(), again.size()).get(root);
    }
  }
  if (error != simdjson::SUCCESS) return failure(std::string("it is not JSON: ") + simdjson::error_message(error));
  return View(root);
}

Json View::copy(int depth) const {
  using Type = simdjson::dom::element_type;
  if (!present_ || depth == 0) return nullptr;
  switch (element_.type()) {
    case Type::OBJECT: {
      Json::object_t members;
      each_member([&](std::string_view key, const View& value) { members.emplace(key, value.copy(depth - 1)); });
      return members;
    }
    case Type::ARRAY: {
      Json::array_t items;
      each_item([&](const View& item) { items.push_back(item.copy(depth - 1)); });
      return items;
    }
    case Type::STRING:
      return text();
    case Type::INT64:
      return number();
    case Type::UINT64:
      return read<std::uint64_t>();
    case Type::DOUBLE:
      return read<double>();
    case Type::BOOL:
      return flag();
    case Type::NULL_VALUE:
      break;
  }
  return nullptr;
}

}  // namespace gpufleet::informers
