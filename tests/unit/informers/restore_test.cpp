#include "tests/unit/informers/fixture.hpp"

namespace gpufleet::informers {
namespace {

using namespace std::chrono_literals;

/// The node "a" has been seen at version 20.
class Restore : public InformersFixture {
 protected:
  void SetUp() override {
    informers = std::make_unique<Informers>(
        transport, metrics, "gpu",
        std::vector{Consumer{{kube::nodes}, [this](const auto& batch) { record(batch); }, [](bool /*fresh*/) {}}},
        [this](const std::string& /*evidence*/) { ++restores; });
    serve_empty("/nodes?");
    transport.answer("/nodes?limit", list_of({served("a", 5)}, 10));
    transport.feed("/nodes?watch", event_line("MODIFIED", served("a", 20)));
    calls.clear();
  }

  void cut_off(const kube::Response& response = {.error = "lost the connection"}) {
    transport.finish("/nodes?watch", response);
    transport.pass(1s);
  }

  int restores = 0;
};

TEST_F(Restore, IsSeenBeforeAWatchResumesFromAVersionThatTheServerHasLost) {
  cut_off();
  transport.answer("/nodes?limit=1", list_of({}, 19));
  EXPECT_EQ(restores, 1);
  EXPECT_THAT(transport.open("/nodes?"), testing::IsEmpty());
}

TEST_F(Restore, IsSeenAfterAServerThatShutDownInGoodOrder) {
  cut_off({.status = 200});
  transport.answer("/nodes?limit=1", list_of({}, 19));
  EXPECT_EQ(restores, 1);
}

TEST_F(Restore, IsSeenByAnOlderObjectWhenEtcdHasPassedTheOldVersionAgain) {
  cut_off({.error = "connection refused", .never_sent = true});
  transport.answer("/nodes?limit=100", list_of({served("a", 5), served("b", 30)}, 99));
  EXPECT_EQ(restores, 1);
  EXPECT_THAT(calls, testing::IsEmpty()) << "the old term must not act on the new list";
}

TEST_F(Restore, IsAskedOnlyOfEtcdSoThatALaggingCacheCannotFeignIt) {
  cut_off();
  EXPECT_EQ(transport.open("/nodes?").at(0).path, "/api/v1/nodes?limit=1");
  transport.answer("/nodes?limit=1", list_of({}, 20));
  transport.finish("resourceVersion=20&",
                   {.status = 504, .body = R"({"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}})"});
  transport.pass(2s);
  transport.answer("/nodes?limit=100", list_of({served("a", 20)}, 20));
  EXPECT_EQ(restores, 0);
  EXPECT_EQ(transport.open("/nodes?watch").size(), 1U);
}

TEST_F(Restore, CostsNoRequestWhenAWatchEndsOnTime) {
  transport.pass(120s);
  cut_off({.status = 200});
  EXPECT_THAT(transport.open("/nodes?limit"), testing::IsEmpty());
  EXPECT_EQ(transport.open("/nodes?watch").size(), 1U);
}

}  // namespace
}  // namespace gpufleet::informers
