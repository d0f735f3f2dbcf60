#pragma once

#include "rules/basics.hpp"

namespace gpufleet::rules {

struct Event {
  bool warning = false;
  std::string reason;  // one word in CamelCase
  std::string message;
};

struct EventSubject {
  std::string api_version;
  std::string kind;
  std::string name;
  std::string uid;
};

/// A core/v1 Event about a cluster-scoped object, for the namespace "default".
Json event_json(const EventSubject& subject, const Event& event, WallTime now);

/// At most `limit` bytes of the text, cut between characters.
std::string abridge(std::string_view text, std::size_t limit = 1000);

}  // namespace gpufleet::rules
