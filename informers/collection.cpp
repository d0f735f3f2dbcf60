#include "informers/collection.hpp"

#include <fmt/format.h>

#include <utility>

#include "informers/json_view.hpp"

namespace gpufleet::informers {
namespace {

constexpr std::size_t longest_server_message = 300;

std::string collection_key(std::string_view namespace_name, std::string_view name) {
  return namespace_name.empty() ? std::string(name) : fmt::format("{}/{}", namespace_name, name);
}

std::string key_of_metadata(const View& metadata) {
  return collection_key(metadata["namespace"].text(), metadata["name"].text());
}

}  // namespace

void PageReader::add(std::string_view item) {
  const auto added = View::parse(item).and_then(
      [&](const View& object) { return collection_.add_listed(key_of_metadata(object["metadata"]), object); });
  if (added) return;
  const std::string key = collection_key(metadata_text(item, "namespace"), metadata_text(item, "name"));
  collection_.keep_listed(key);
  problems_.push_back(fmt::format("{}: {}", to_text(key.substr(0, longest_server_message)), added.error()));
}

void PageReader::feed(std::string_view chunk) {
  framer_.feed(chunk, [this](std::string_view item) { add(item); });
}

Result<Page> PageReader::finish(std::string_view rest) {
  feed(rest);
  auto problems = std::exchange(problems_, {});
  return std::exchange(framer_, {}).finish().map([&](PageEnd end) {
    return Page{std::move(end), std::move(problems)};
  });
}

Result<WatchEvent> apply_event(Collection& collection, std::string_view line) {
  const auto event = View::parse(line);
  if (!event) return failure(event.error());
  const auto type = (*event)["type"].text();
  const View object = (*event)["object"];
  if (type == "ERROR") {
    return WatchEvent{.error_code = static_cast<int>(object["code"].number()),
                      .error = to_text(object["message"].text().substr(0, longest_server_message))};
  }
  const View metadata = object["metadata"];
  WatchEvent applied{.version = std::string(metadata["resourceVersion"].text())};
  if (applied.version.empty()) return failure("it has no object.metadata.resourceVersion");
  if (type == "BOOKMARK") return applied;
  if (metadata["name"].text().empty()) return failure("it has no object.metadata.name");
  const std::string key = key_of_metadata(metadata);
  if (type == "DELETED") {
    collection.erase(key);
  } else if (type != "ADDED" && type != "MODIFIED") {
    return failure("its type is not ADDED, MODIFIED, DELETED, BOOKMARK or ERROR");
  } else if (const auto stored = collection.put(key, object); !stored) {
    return failure(fmt::format("{}: {}", to_text(key.substr(0, longest_server_message)), stored.error()));
  }
  return applied;
}

}  // namespace gpufleet::informers
