#include "rules/flight.hpp"

#include <array>

#include "rules/names.hpp"

namespace gpufleet::rules {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"full", "in-place", "requested"};
constexpr std::array<std::string_view, 4> failure_names{"", "eviction", "restart", "validation"};

template <class Choice, std::size_t Count>
Choice choice_named(const std::array<std::string_view, Count>& names, std::string_view name, Choice otherwise) {
  const auto* found = std::find(names.begin(), names.end(), name);
  return found == names.end() ? otherwise : static_cast<Choice>(found - names.begin());
}

std::optional<Flight> parse_flight(std::string_view stored) {
  const Json json = Json::parse(stored, nullptr, false);
  const auto since = parse_time(text_at(json, {"since"}));
  if (!since) return std::nullopt;
  return Flight{
      .slot = text_at(json, {"slot"}),
      .mode = choice_named(mode_names, text_at(json, {"mode"}), Flight::Mode::requested),
      .owner = text_at(json, {"owner"}),
      .pool = text_at(json, {"pool"}),
      .since = *since,
      .attempt = text_at(json, {"attempt"}),
      .revision = text_at(json, {"revision"}),
      .digest = text_at(json, {"digest"}),
      .replacing = text_at(json, {"replacing"}),
      .held = flag_at(json, {"held"}),
      .failure = choice_named(failure_names, text_at(json, {"failure"}), Flight::Failure::none),
      .failed_evictions = static_cast<int>(std::clamp<std::int64_t>(number_at(json, {"failedEvictions"}), 0, 1000))};
}

}  // namespace

std::optional<Flight> Flight::of(const Node& node) {
  const std::string_view stored = node.annotations.get(annotation::upgrade);
  if (stored.empty()) return std::nullopt;
  // Every event on a node in flight asks several times, and the text changes only with its state.
  constexpr std::size_t remembered = 512;
  thread_local std::vector<std::pair<std::string, std::optional<Flight>>> recent(remembered);
  auto& [text, flight] = recent[std::hash<std::string_view>{}(stored) % remembered];
  if (text != stored) {
    flight = parse_flight(stored);
    text = stored;
  }
  return flight;
}

std::string Flight::text() const {
  Json json = {{"since", format_time(since)}};
  const auto put = [&](const char* key, std::string_view value) {
    if (!value.empty()) json[key] = value;
  };
  put("slot", slot);
  put("mode", mode_names[static_cast<std::size_t>(mode)]);
  put("owner", owner);
  put("pool", pool);
  put("attempt", attempt);
  put("revision", revision);
  put("digest", digest);
  put("replacing", replacing);
  put("failure", failure_names[static_cast<std::size_t>(failure)]);
  if (held) json["held"] = true;
  if (failed_evictions > 0) json["failedEvictions"] = failed_evictions;
  return to_text(json);
}

bool is_exposed(const Flight& flight, const std::vector<PodPtr>& pods) {
  return !flight.digest.empty() && std::none_of(pods.begin(), pods.end(), [&](const PodPtr& pod) {
    return pod->role == Pod::Role::driver && !pod->deleting && pod->uid != flight.replacing;
  });
}

}  // namespace gpufleet::rules
