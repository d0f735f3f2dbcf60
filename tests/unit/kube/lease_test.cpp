#include "kube/lease/elector.hpp"

#include <gmock/gmock.h>
#include <spdlog/spdlog.h>

#include <random>

#include "base/json.hpp"
#include "tests/support/manual_transport.hpp"

namespace gpufleet::kube {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

struct LeaseServer {
  Json stored;
  int version = 0;

  Response store(Json lease) {
    stored = std::move(lease);
    stored["metadata"]["resourceVersion"] = std::to_string(++version);
    return {200, stored.dump()};
  }
  Response operator()(const Request& request) {
    if (request.method == "POST") return stored.is_null() ? store(Json::parse(request.body)) : Response{409};
    if (stored.is_null()) return {404};
    if (request.method == "GET") return {200, stored.dump()};
    const Json lease = Json::parse(request.body);
    return text_at(lease, {"metadata", "resourceVersion"}) == std::to_string(version) ? store(lease) : Response{409};
  }
};

struct Candidate {
  Candidate(LeaseServer& server, const std::string& name)
      : elector(transport, {.namespace_name = "ns",
                            .identity = name,
                            .changed = [this](bool leading) { changes.push_back(leading); },
                            .open_writes = open_writes}) {
    transport.server = [this, &server](const Request& request) -> std::optional<Response> {
      methods.push_back(request.method);
      if (cut_off) return std::nullopt;
      const Response response = server(request);
      return answers_lost ? std::nullopt : std::optional(response);
    };
  }
  bool may_write() const { return elector.write_deadline() > transport.steady_now(); }

  support::ManualTransport transport;
  std::shared_ptr<OpenWrites> open_writes = std::make_shared<OpenWrites>();
  bool cut_off = false;
  bool answers_lost = false;
  std::vector<bool> changes;
  std::vector<std::string> methods;
  Elector elector;
};

struct Election : testing::Test {
  Election() {
    spdlog::set_level(spdlog::level::off);
    first.transport.advance();
  }
  void pass(Duration span) {
    for (; span > 0ms; span -= 100ms) {
      first.transport.advance(100ms);
      second.transport.advance(100ms);
      ASSERT_FALSE(first.may_write() && second.may_write());
    }
  }

  LeaseServer server;
  Candidate first{server, "first"};
  Candidate second{server, "second"};
};

TEST_F(Election, TheFirstCreatesTheLeaseAndRenewsItWithOneRequest) {
  pass(6s);
  EXPECT_THAT(first.methods, ElementsAre("GET", "POST", "PUT", "PUT", "PUT"));
  EXPECT_EQ(server.stored["spec"], Json::parse(R"({"holderIdentity": "first", "leaseDurationSeconds": 15,
      "acquireTime": "2027-01-15T08:00:00.000000Z", "renewTime": "2027-01-15T08:00:06.000000Z", "leaseTransitions": 0})"));
  pass(1min);
  EXPECT_THAT(first.changes, ElementsAre(true));
  EXPECT_TRUE(second.changes.empty());
}

TEST_F(Election, ALeaderThatIsCutOffStopsBeforeTheStandbyStartsAndStandsAgain) {
  first.cut_off = true;
  pass(10s);
  EXPECT_THAT(first.changes, ElementsAre(true, false));
  pass(4900ms);
  EXPECT_FALSE(second.may_write());
  pass(100ms);
  EXPECT_TRUE(second.may_write());
  EXPECT_EQ(server.stored["spec"]["leaseTransitions"], 1);
  first.cut_off = false;
  second.cut_off = true;
  pass(30s);
  EXPECT_THAT(first.changes, ElementsAre(true, false, true));
}

TEST_F(Election, ARenewalWhoseAnswerIsLostCostsNoTerm) {
  first.answers_lost = true;
  pass(3s);
  first.answers_lost = false;
  pass(30s);
  EXPECT_THAT(first.changes, ElementsAre(true));
}

TEST_F(Election, AFrozenLeaderMayNotWriteEvenBeforeItsTimersRun) {
  first.transport.freeze_for(14s);
  EXPECT_FALSE(first.may_write());
  first.transport.advance(3s);
  EXPECT_THAT(first.changes, ElementsAre(true, false, true));
}

TEST_F(Election, TheHoldersOwnDurationIsWaitedOutWhateverItsClockSays) {
  server.store(
      {{"spec",
        {{"holderIdentity", "other"}, {"leaseDurationSeconds", 60}, {"renewTime", "2001-01-01T00:00:00.000000Z"}}}});
  first.transport.advance(2s);
  EXPECT_THAT(first.changes, ElementsAre(true, false));
  server.stored = nullptr;  // deleting it does not shorten the wait
  first.transport.advance(59s);
  EXPECT_FALSE(first.may_write());
  first.transport.advance(1s);
  EXPECT_TRUE(first.may_write());
}

TEST_F(Election, ResigningHandsOverAtOnceEvenWithARenewalInFlight) {
  first.answers_lost = true;
  pass(2s);
  first.answers_lost = false;
  bool done = false;
  first.elector.resign([&] { done = true; });
  first.transport.advance();
  EXPECT_TRUE(done);
  EXPECT_EQ(server.stored["spec"]["holderIdentity"], "");
  pass(2s);
  EXPECT_TRUE(second.may_write());
}

TEST_F(Election, TheLeaseIsReleasedOnlyOnceOpenWritesHaveSettled) {
  const auto write = first.open_writes->open({}, first.elector.write_deadline());
  first.elector.resign(nullptr);
  pass(1s);
  EXPECT_EQ(server.stored["spec"]["holderIdentity"], "first");
  first.open_writes->settle(write);
  pass(100ms);
  EXPECT_EQ(server.stored["spec"]["holderIdentity"], "");
}

TEST_F(Election, AWriteThatNeverSettlesLeavesTheLeaseToRunOut) {
  first.open_writes->open({}, first.elector.write_deadline());
  bool done = false;
  first.elector.resign([&] { done = true; });
  pass(2s);
  EXPECT_TRUE(done);
  pass(12s);
  EXPECT_FALSE(second.may_write());
  pass(1s);
  EXPECT_TRUE(second.may_write());
}

TEST_F(Election, ANewTermWaitsForTheLastOnesWrites) {
  first.open_writes->open({}, first.elector.write_deadline());
  first.transport.freeze_for(10s);
  first.transport.advance(2900ms);
  EXPECT_THAT(first.changes, ElementsAre(true, false));
  first.transport.advance(1s);
  EXPECT_THAT(first.changes, ElementsAre(true, false, true));
}

TEST_F(Election, AStandbyThatResignsLeavesTheLeaseAlone) {
  pass(1s);
  bool done = false;
  second.elector.resign([&] { done = true; });
  pass(10s);
  EXPECT_TRUE(done);
  EXPECT_THAT(second.methods, ElementsAre("GET"));
}

TEST_F(Election, TwoNeverWriteAtOnceUnderRandomFaults) {
  std::mt19937 random(7);
  for (int round = 0; round < 300; ++round) {
    Candidate& victim = random() % 2 == 0 ? first : second;
    victim.cut_off = random() % 3 == 0;
    victim.answers_lost = random() % 4 == 0;
    victim.transport.latency = Duration(random() % 3 == 0 ? random() % 6000 : 0);
    ASSERT_NO_FATAL_FAILURE(pass(100ms * (random() % 150)));
  }
  EXPECT_GT(std::min(first.changes.size(), second.changes.size()), 10U);
}

}  // namespace
}  // namespace gpufleet::kube
