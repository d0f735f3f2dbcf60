#include "rules/event.hpp"

#include <fmt/format.h>

namespace gpufleet::rules {

std::string abridge(std::string_view text, std::size_t limit) {
  if (text.size() <= limit) return std::string(text);
  constexpr std::string_view mark = "...";
  std::size_t end = limit - mark.size();
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;
  return fmt::format("{}{}", text.substr(0, end), mark);
}

Json event_json(const EventSubject& subject, const Event& event, WallTime now) {
  // The server cuts a generated name to length, which a long object name needs.
  return {{"metadata", {{"generateName", subject.name + "-"}}},
          {"involvedObject",
           {{"apiVersion", subject.api_version}, {"kind", subject.kind}, {"name", subject.name}, {"uid", subject.uid}}},
          {"type", event.warning ? "Warning" : "Normal"},
          {"reason", event.reason},
          {"message", abridge(event.message)},
          {"source", {{"component", "gpufleet"}}},
          {"firstTimestamp", format_time(now)},
          {"lastTimestamp", format_time(now)},
          {"count", 1}};
}

}  // namespace gpufleet::rules
