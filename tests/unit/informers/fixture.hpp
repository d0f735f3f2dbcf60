#pragma once

#include "informers/informers.hpp"
#include "informers/watched_kinds.hpp"
#include "tests/unit/informers/scripted_transport.hpp"

namespace gpufleet::informers {

/// An object whose UID is "uid-NAME", with `more` merged in.
inline Json served(const std::string& name, int version, const char* more = "{}") {
  Json object{{"metadata", {{"name", name}, {"uid", "uid-" + name}, {"resourceVersion", std::to_string(version)}}}};
  object.merge_patch(Json::parse(more));
  return object;
}

inline Json list_of(const std::vector<Json>& items, int version, const std::string& continue_token = "") {
  return {{"metadata", {{"resourceVersion", std::to_string(version)}, {"continue", continue_token}}}, {"items", items}};
}

inline std::string event_line(const char* type, const Json& object) {
  return Json{{"type", type}, {"object", object}}.dump() + "\n";
}

inline std::string bookmark_line(int version) {
  return event_line("BOOKMARK", {{"metadata", {{"resourceVersion", std::to_string(version)}}}});
}

inline const std::string expired_line = event_line("ERROR", {{"code", 410}, {"message", "too old resource version"}});

class InformersFixture : public testing::Test {
 protected:
  /// Answers every list with nothing and accepts every watch, but for paths that hold `except`.
  void serve_empty(std::string_view except = "\n") {
    if (!transport.open("/apis/config.openshift.io/v1").empty() && except != "openshift") {
      transport.finish("/apis/config.openshift.io/v1", {.status = 404});
    }
    for (const auto& request : transport.open("?limit=")) {
      if (request.path.find(except) != std::string::npos) continue;
      transport.answer(request.path, list_of({}, 1));
      transport.feed(request.path.substr(0, request.path.find('?')) + "?watch", "");
    }
  }

  /// Brings the informers to a fresh state in which `plural` has these objects, and forgets what was heard.
  void start_with(const std::string& plural, const std::vector<Json>& items) {
    serve_empty("/" + plural + "?");
    transport.answer("/" + plural + "?limit", list_of(items, 10));
    transport.feed("/" + plural + "?watch", "");
    ASSERT_THAT(freshness, testing::ElementsAre(true));
    first = std::move(updates);
    updates.clear();
    calls.clear();
    freshness.clear();
  }

  void record(const std::vector<rules::Update>& batch) {
    std::string& call = calls.emplace_back();
    for (const auto& update : batch) {
      updates.push_back(update);
      call += (call.empty() ? "" : " ") + std::string(update.gone ? "-" : "+");
      call += std::visit([](const auto& object) { return object->uid; }, update.object);
    }
  }

  Consumer consumer_of_all() {
    Consumer consumer{
        {}, [this](const auto& batch) { record(batch); }, [this](bool fresh) { freshness.push_back(fresh); }};
    for (const WatchedKind& kind : watched_kinds) consumer.kinds.push_back(kind.resource);
    return consumer;
  }

  CapturedLog log;
  ScriptedTransport transport;
  metrics::Metrics metrics;
  std::vector<rules::Update> first;
  std::vector<rules::Update> updates;
  std::vector<std::string> calls;  // one for each call of the consumer, like "-uid-a +uid-b"
  std::vector<bool> freshness;
  std::unique_ptr<Informers> informers =
      std::make_unique<Informers>(transport, metrics, "gpu", std::vector{consumer_of_all()});
};

}  // namespace gpufleet::informers
