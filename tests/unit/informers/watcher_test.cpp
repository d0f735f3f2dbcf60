#include <random>

#include "informers/decode.hpp"
#include "informers/framing.hpp"
#include "informers/store.hpp"
#include "informers/watcher.hpp"
#include "tests/unit/informers/fixture.hpp"

namespace gpufleet::informers {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* cordoned = R"({"spec": {"unschedulable": true}})";

class Watching : public InformersFixture {
 protected:
  std::string node_request() { return transport.open("/nodes?").at(0).path; }
  void relist(const std::vector<Json>& items, int version) {
    transport.feed("/nodes?watch", expired_line);
    transport.pass(1s);
    transport.answer("/nodes?limit", list_of(items, version));
  }
};

TEST_F(Watching, AListArrivesWholeAfterItsLastPageAndIsFreshOnceWatched) {
  serve_empty("/nodes?");
  EXPECT_EQ(node_request(), "/api/v1/nodes?limit=100");
  transport.answer("/nodes?", list_of({served("b", 1)}, 5, "a=b"));
  EXPECT_EQ(node_request(), "/api/v1/nodes?limit=100&continue=a%3Db");
  transport.answer("/nodes?", list_of({}, 5, "more"));
  EXPECT_THAT(calls, IsEmpty());
  transport.answer("/nodes?", list_of({served("a", 2)}, 5));
  EXPECT_THAT(calls, ElementsAre("+uid-a +uid-b"));
  EXPECT_EQ(node_request(), "/api/v1/nodes?watch=true&allowWatchBookmarks=true&resourceVersion=5&timeoutSeconds=120");
  EXPECT_THAT(freshness, IsEmpty());
  transport.feed("/nodes?", "");
  EXPECT_THAT(freshness, ElementsAre(true));
}

TEST_F(Watching, PagesBeforeAnExpiredTokenAreDiscarded) {
  serve_empty("/nodes?");
  transport.answer("/nodes?", list_of({served("old", 1)}, 5, "token"));
  transport.finish("/nodes?", {.status = 410});
  transport.pass(1s);
  EXPECT_EQ(node_request(), "/api/v1/nodes?limit=100");
  transport.answer("/nodes?", list_of({served("new", 6)}, 6));
  EXPECT_THAT(calls, ElementsAre("+uid-new"));
}

TEST_F(Watching, WhatCameOfAPageThatBrokeOffIsDiscarded) {
  serve_empty("/nodes?");
  transport.feed("/nodes?", R"({"items":[)" + served("old", 1).dump() + R"(,{"metadata":{"na)");
  transport.finish("/nodes?", {.error = "connection reset"});
  transport.pass(1s);
  transport.answer("/nodes?", list_of({served("new", 6)}, 6));
  EXPECT_THAT(calls, ElementsAre("+uid-new"));
}

TEST_F(Watching, AHeartbeatOnlyExtendsHowLongTheSnapshotHolds) {
  start_with("nodes", {served("a", 2)});
  transport.feed("/nodes?", event_line("MODIFIED", served("a", 11, R"({"status": {"images": [{}]}})")));
  EXPECT_THAT(calls, IsEmpty());
  EXPECT_EQ(std::get<rules::NodePtr>(first.at(0).object)->version, 2U);
  const auto versions = informers->unchanged_versions();
  EXPECT_EQ(versions->newest("uid-a", 2), 11U);
  EXPECT_EQ(versions->newest("uid-a", 1), 1U) << "the node may have been different then";
  transport.feed("/nodes?", event_line("MODIFIED", served("a", 12, cordoned)));
  EXPECT_THAT(calls, ElementsAre("+uid-a"));
  EXPECT_EQ(versions->newest("uid-a", 2), 11U);
  EXPECT_EQ(versions->newest("uid-a", 12), 12U);
}

TEST_F(Watching, AReusedNameIsTheOldObjectGoneAndThenTheNewOne) {
  start_with("nodes", {served("a", 2)});
  transport.feed("/nodes?", event_line("MODIFIED", served("a", 11, R"({"metadata": {"uid": "second"}})")));
  relist({served("a", 12, R"({"metadata": {"uid": "third"}})")}, 12);
  EXPECT_THAT(calls, ElementsAre("-uid-a +second", "-second +third"));
}

TEST_F(Watching, ARelistReportsDeletionsAndAllThatWasWrittenInTheGap) {
  start_with("nodes", {served("changed", 2), served("gone", 3), served("reverted", 4), served("same", 5)});
  relist({served("changed", 11, cordoned), served("new", 12), served("reverted", 13), served("same", 5)}, 20);
  EXPECT_THAT(calls, ElementsAre("-uid-gone +uid-changed +uid-new +uid-reverted"));
  EXPECT_EQ(std::get<rules::NodePtr>(updates.back().object)->version, 13U);
  transport.feed("/nodes?watch", "");
  EXPECT_THAT(freshness, ElementsAre(false, true));
}

TEST_F(Watching, TheRoutineEndOfAWatchResumesFromItsBookmarkAndStaysFresh) {
  start_with("nodes", {});
  transport.feed("/nodes?", bookmark_line(30));
  transport.pass(120s);
  transport.finish("/nodes?", {.status = 200});
  EXPECT_THAT(node_request(), HasSubstr("resourceVersion=30&"));
  transport.feed("/nodes?", "");
  transport.pass(10s);
  EXPECT_THAT(freshness, IsEmpty());
}

TEST_F(Watching, AWatchThatIsSlowToResumeIsNotFresh) {
  start_with("nodes", {});
  transport.pass(120s);
  transport.finish("/nodes?", {.status = 200});
  transport.pass(5s);
  EXPECT_THAT(freshness, ElementsAre(false));
}

TEST_F(Watching, ABrokenWatchResumesWithNoListAndIsFreshOnlyAfterCatchingUp) {
  start_with("nodes", {});
  transport.feed("/nodes?", event_line("ADDED", served("a", 11)) + R"({"type": "ADD)");
  transport.finish("/nodes?", {.error = "connection reset"});
  transport.pass(250ms);
  EXPECT_THAT(node_request(), HasSubstr("resourceVersion=11&"));
  transport.feed("/nodes?", "");
  transport.feed("/nodes?", event_line("DELETED", served("a", 12)));
  EXPECT_THAT(freshness, ElementsAre(false));
  transport.pass(500ms);
  EXPECT_THAT(freshness, ElementsAre(false, true));
  EXPECT_THAT(calls, ElementsAre("+uid-a", "-uid-a"));
}

TEST_F(Watching, AResumedWatchThatHasExpiredIsNeverFresh) {
  start_with("nodes", {});
  transport.finish("/nodes?", {.status = 429, .retry_after = 3s});
  transport.pass(2900ms);
  EXPECT_THAT(transport.open("/nodes?"), IsEmpty());
  transport.pass(100ms);
  transport.feed("/nodes?watch", "");
  transport.feed("/nodes?watch", expired_line);
  transport.pass(10s);
  EXPECT_THAT(freshness, ElementsAre(false));
  EXPECT_THAT(node_request(), HasSubstr("limit="));
}

TEST_F(Watching, ASilentWatchIsCancelledAndRestarted) {
  start_with("nodes", {});
  transport.pass(100s);
  for (const auto& watch : transport.open()) {
    if (watch.path.find("/nodes?") == std::string::npos) transport.feed(watch.path, bookmark_line(20));
  }
  transport.pass(79s);
  EXPECT_THAT(freshness, IsEmpty());
  transport.pass(1s);
  EXPECT_THAT(freshness, ElementsAre(false));
  EXPECT_THAT(transport.open("/nodes?"), IsEmpty());
  transport.pass(1s);
  EXPECT_THAT(node_request(), HasSubstr("resourceVersion=10&"));
  EXPECT_EQ(log.count("nothing was heard for 3m"), 1);
  EXPECT_THAT(metrics.expose(), HasSubstr(R"(cause="silent",resource="nodes"} 1)"));
}

TEST_F(Watching, AMalformedOrOversizedEventIsReportedAndCausesARelist) {
  start_with("nodes", {});
  int version = 10;
  for (const std::string& bad :
       {std::string("{\"type\n"), std::string("{}\n"), event_line("RENAMED", served("a", 11)),
        event_line("ADDED", served("a", 11, R"({"metadata": {"labels": 1}})")), std::string(largest_object + 1, ' ')}) {
    transport.feed("/nodes?watch", bad);
    EXPECT_FALSE(freshness.back());
    transport.pass(5s);
    transport.answer("/nodes?limit", list_of({}, ++version));
    transport.feed("/nodes?watch", "");
    EXPECT_TRUE(freshness.back());
  }
  EXPECT_EQ(log.count("an event cannot be read"), 5);
  EXPECT_THAT(calls, IsEmpty());
}

TEST_F(Watching, ABadObjectInAListNeitherBlocksOthersNorSeemsDeleted) {
  start_with("nodes", {served("bad", 2)});
  transport.feed("/nodes?", expired_line);
  transport.pass(1s);
  transport.finish("/nodes?", {.status = 200, .body = R"({"metadata": {"resourceVersion": "20"}, "items": [
      {"spec": nonsense, "metadata": {"name": "bad"}}, 7, {"metadata": {"name": "good", "uid": "uid-good"}}]})"});
  transport.feed("/nodes?watch", "");
  EXPECT_THAT(calls, ElementsAre("+uid-good"));
  EXPECT_THAT(freshness, ElementsAre(false, true));
  EXPECT_EQ(log.count("\"bad\": it is not JSON"), 1);
}

TEST_F(Watching, AServerThatEndsEveryWatchAtOnceIsAskedEverMoreRarely) {
  start_with("nodes", {});
  for (const Duration pause : {250ms, 500ms, 1000ms, 2000ms, 4000ms, 8000ms, 8000ms}) {
    transport.finish("/nodes?watch", {.status = 200});
    transport.pass(pause - 1ms);
    EXPECT_THAT(transport.open("/nodes?"), IsEmpty());
    transport.pass(1ms);
    transport.answer("/nodes?limit", list_of({}, 10));
    transport.feed("/nodes?watch", "");
  }
  transport.pass(121s);
  transport.finish("/nodes?watch", {.error = "connection reset"});
  transport.pass(250ms);
  EXPECT_EQ(transport.open("/nodes?").size(), 1U);
}

TEST_F(Watching, TheRelistAfterALongOutageDoesNotWaitOutItsBackOff) {
  start_with("nodes", {});
  for (int attempt = 0; attempt < 8; ++attempt) {
    transport.finish("/nodes?watch", {.error = "connection refused"});
    transport.pass(8s);
  }
  transport.feed("/nodes?watch", expired_line);
  transport.pass(250ms);
  EXPECT_THAT(node_request(), HasSubstr("limit="));
}

TEST_F(Watching, ARefusalIsLoggedOnceAndNamesTheResource) {
  serve_empty("/nodes?");
  for (int attempt = 0; attempt < 4; ++attempt) {
    transport.finish("/nodes?", {.status = 403});
    transport.pass(5s);
  }
  EXPECT_EQ(log.count("nodes, will try again: " + kube::describe({.status = 403})), 1);
  EXPECT_THAT(freshness, IsEmpty());
}

TEST(WatchFailures, TheOwnerIsToldOfEachByItsCauseAndMayTurnTheLogOff) {
  using enum WatchFailure::Cause;
  ScriptedTransport transport;
  CapturedLog log;
  Store<rules::Node> nodes(node_from, [](const auto& /*changes*/) {});
  std::vector<WatchFailure::Cause> causes;
  const auto note = [&](const WatchFailure& failure) {
    causes.push_back(failure.cause);
    EXPECT_THAT(failure.message, HasSubstr("cannot list and watch nodes"));
  };
  Watcher watcher(transport, nodes, {.resource = "nodes", .path = "/nodes", .logs = false, .failed = note});
  watcher.start();
  for (const int status : {403, 403, 401, 410, 500, 200}) {
    transport.finish("/nodes?", {.status = status, .body = "not a list"});
    transport.pass(10s);
  }
  watcher.stop();
  EXPECT_THAT(causes, ElementsAre(denied, denied, unauthorized, expired, error, malformed));
  EXPECT_EQ(log.count("nodes"), 0);
}

TEST_F(Watching, AnySplitOfAStreamGivesTheSameUpdates) {
  start_with("nodes", {});
  std::string stream;
  std::vector<std::string> expected;
  for (int index = 0; index < 4; ++index) {
    const std::string name = "é\"\n" + std::to_string(index);
    stream += event_line("ADDED", served(name, 11)) + event_line("MODIFIED", served(name, 12)) + bookmark_line(13) +
              "\r\n" + event_line("MODIFIED", served(name, 14, cordoned)) + event_line("DELETED", served(name, 15));
    expected.insert(expected.end(), {name + " open", name + " cordoned", name + " gone"});
  }
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const std::size_t longest = std::size_t{1} << (seed % 12);
    for (std::size_t start = 0, size = 0; start < stream.size(); start += size) {
      size = random() % (longest + 1);
      transport.feed("/nodes?", std::string_view(stream).substr(start, size));
    }
    std::vector<std::string> seen;
    for (const auto& update : std::exchange(updates, {})) {
      const auto& node = std::get<rules::NodePtr>(update.object);
      const char* state = node->unschedulable ? " cordoned" : " open";
      seen.push_back(node->name + (update.gone ? " gone" : state));
    }
    ASSERT_EQ(seen, expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace gpufleet::informers
