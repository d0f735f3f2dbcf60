#pragma once

#include "base/json.hpp"
#include "base/time.hpp"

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

}  // namespace gpufleet::rules
