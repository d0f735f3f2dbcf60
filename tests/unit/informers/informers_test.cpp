#include "tests/unit/informers/fixture.hpp"

namespace gpufleet::informers {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Kinds = InformersFixture;

TEST_F(Kinds, NothingIsAskedWhileIdleEvenWithNoCrds) {
  start_with("customresourcedefinitions", {served("others.example.com", 2)});
  transport.sent.clear();
  transport.pass(170s);
  EXPECT_THAT(transport.sent, IsEmpty());
  EXPECT_THAT(transport.open("nvidia.com"), IsEmpty());
  EXPECT_THAT(transport.open("openshift"), IsEmpty());
}

TEST_F(Kinds, AKindIsWatchedFromWhenItsCrdAppearsUntilItGoes) {
  start_with("customresourcedefinitions", {});
  transport.feed("definitions?", event_line("ADDED", served("nvidiadrivers.nvidia.com", 11)));
  transport.finish("/nvidiadrivers?", {.status = 404});  // not yet established
  transport.pass(1s);
  transport.answer("/nvidiadrivers?", list_of({served("main", 12)}, 12));
  transport.feed("/nvidiadrivers?", "");
  EXPECT_THAT(freshness, ElementsAre(false, true));
  transport.feed("definitions?", event_line("DELETED", served("nvidiadrivers.nvidia.com", 13)));
  EXPECT_THAT(calls, ElementsAre("+uid-main", "-uid-main"));
  EXPECT_THAT(transport.open("/nvidiadrivers?"), IsEmpty());
  EXPECT_TRUE(freshness.back());
}

TEST_F(Kinds, A404ForAKindWhoseCrdExistsIsNotAnEmptyList) {
  serve_empty("definitions?");
  transport.answer("definitions?", list_of({served("rolloutpolicies.gpufleet.io", 2)}, 2));
  transport.feed("definitions?", "");
  transport.finish("/rolloutpolicies?", {.status = 404});
  transport.pass(1s);
  EXPECT_THAT(freshness, IsEmpty());
  serve_empty();
  EXPECT_THAT(freshness, ElementsAre(true));
}

TEST_F(Kinds, SecretsAndCrdsAreAskedForAsMetadataOnly) {
  serve_empty();
  int metadata_only = 0;
  for (const auto& request : transport.sent) {
    if (request.accept == kube::json_type) continue;
    ++metadata_only;
    EXPECT_THAT(request.path, testing::AnyOf(HasSubstr("/namespaces/gpu/secrets?"), HasSubstr("definitions?")));
    const bool watch = request.path.find("watch=") != std::string::npos;
    EXPECT_THAT(request.accept, HasSubstr(watch ? "as=PartialObjectMetadata;" : "as=PartialObjectMetadataList;"));
  }
  EXPECT_EQ(metadata_only, 4);
  EXPECT_THAT(transport.open("/clusterroles?").at(0).path, HasSubstr("labelSelector=gpufleet.io%2Fsupport%3Dtrue"));
}

TEST_F(Kinds, OpenShiftIsAwaitedAndMayLackImageStreams) {
  serve_empty("openshift");
  transport.finish("/apis/config.openshift.io/v1", {.status = 503});
  transport.pass(1s);
  transport.answer("/apis/config.openshift.io/v1", Json::object());
  transport.finish("/namespaces/openshift/imagestreams?limit=100&fieldSelector=metadata.name%3Ddriver-toolkit",
                   {.status = 404});
  for (const std::string plural : {"/securitycontextconstraints?", "/proxies?", "/clusterversions?"}) {
    EXPECT_THAT(freshness, IsEmpty());
    transport.answer(plural, list_of({served("one", 1)}, 1));
    transport.feed(plural, "");
  }
  EXPECT_THAT(freshness, ElementsAre(true));
  EXPECT_EQ(std::get<rules::ObjectPtr>(updates.at(2).object)->kind, kube::cluster_versions);
  transport.pass(60s);
  EXPECT_THAT(transport.open("imagestreams"), IsEmpty());
}

TEST_F(Kinds, OtherPodsOnlyAdvanceThePodVersionAndARelabelledDriverPodIsGone) {
  const char* driver = R"({"metadata": {"labels": {"app.kubernetes.io/component": "nvidia-driver"}}})";
  start_with("pods", {served("driver", 2, driver), served("other", 3)});
  EXPECT_EQ(first.size(), 1U);
  transport.feed("/pods?", event_line("ADDED", served("more", 11)) + event_line("DELETED", served("other", 12)));
  EXPECT_EQ(informers->pod_version(), 12U);
  EXPECT_THAT(calls, IsEmpty());
  transport.feed("/pods?", event_line("MODIFIED", served("driver", 13)));
  EXPECT_THAT(calls, ElementsAre("-uid-driver"));
}

TEST_F(Kinds, EachConsumerHearsOnlyOfItsOwnKindsAndTheirWatches) {
  std::vector<std::string> heard;
  const auto consumer = [&](const std::string& name, std::vector<kube::Resource> kinds) {
    return Consumer{std::move(kinds), [&heard, name](const auto& /*batch*/) { heard.push_back(name + " changed"); },
                    [&heard, name](bool fresh) { heard.push_back(name + (fresh ? " fresh" : " stale")); }};
  };
  informers = std::make_unique<Informers>(
      transport, metrics, "gpu",
      std::vector{consumer("nodes", {kube::nodes}), consumer("both", {kube::nodes, kube::roles})});
  transport.pass();
  serve_empty("/roles?");
  transport.finish("/roles?", {.status = 403});
  EXPECT_THAT(heard, ElementsAre("nodes fresh"));
  transport.pass(1s);
  serve_empty();
  transport.feed("/roles?", event_line("ADDED", served("role", 11)));
  transport.finish("/roles?", {.status = 500});
  EXPECT_THAT(heard, ElementsAre("nodes fresh", "both fresh", "both changed", "both stale"));
  EXPECT_THAT(transport.open("/pods?"), IsEmpty());
  informers.reset();
}

TEST_F(Kinds, DestructionLeavesNoRequestOrTimerBehind) {
  serve_empty("/nodes?");
  transport.finish("/nodes?", {.status = 500});
  informers.reset();
  transport.pass();
  EXPECT_TRUE(transport.idle());
}

}  // namespace
}  // namespace gpufleet::informers
