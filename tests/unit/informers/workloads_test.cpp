#include "informers/workloads.hpp"

#include "tests/unit/informers/fixture.hpp"

namespace gpufleet::informers {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* all_pods = "/api/v1/pods?";
constexpr const char* gpu_pod = R"({"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "1"}}}]}})";
constexpr const char* claiming_pod =
    R"({"metadata": {"namespace": "team"}, "spec": {"resourceClaims": [{"resourceClaimName": "c"}]}})";
constexpr const char* daemon_pod = R"({"metadata": {"namespace": "team", "ownerReferences": [
    {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "controller": true}]}})";

Json allocated_claim(const char* driver, bool admin_access = false) {
  Json claim;
  claim["status"]["allocation"]["devices"]["results"].push_back({{"driver", driver}, {"adminAccess", admin_access}});
  return claim;
}

class Reading : public InformersFixture {
 protected:
  void SetUp() override {
    start_with("pods", {});
    pod_watch_reaches(20);
    transport.sent.clear();
  }

  void pod_watch_reaches(int version) { transport.feed("/namespaces/gpu/pods?watch", bookmark_line(version)); }

  void read(WorkloadReader::Query query) {
    subscriptions.push_back(reader.read(std::move(query), [this](const Result<Workloads>& answer) {
      std::string& text = answers.emplace_back(answer ? "" : answer.error().message());
      for (const auto& pod : answer.value_or(Workloads{})) {
        text += pod->name + (pod->uses_gpu ? ":gpu" : "") + (pod->daemon_set_missing ? ":missing" : "") + ";";
      }
    }));
  }

  std::vector<std::string> open_lists() {
    std::vector<std::string> queries;
    for (const auto& request : transport.open(all_pods)) {
      queries.push_back(request.path.substr(request.path.find("%3D") + 3));
    }
    return queries;
  }

  kube::Gateway gateway{transport, {}};
  WorkloadReader reader{transport, gateway, *informers};
  std::vector<std::string> answers;
  std::vector<std::unique_ptr<WorkloadReader::Subscription>> subscriptions;
};

TEST_F(Reading, AnOrdinaryNodeCostsOneRequestToTheServersCache) {
  read({"n", 20});
  transport.answer(all_pods, list_of({served("a", 2, gpu_pod), served("b", 3, daemon_pod)}, 21));
  transport.pass(60s);
  EXPECT_THAT(answers, ElementsAre("a:gpu;b;"));
  ASSERT_EQ(transport.sent.size(), 1U);
  EXPECT_EQ(transport.sent[0].path,
            "/api/v1/pods?fieldSelector=spec.nodeName%3Dn&resourceVersion=20&resourceVersionMatch=NotOlderThan");
}

TEST_F(Reading, ReadsAheadOfTheCacheWaitForTwoConsistentListsOrForThePodWatch) {
  read({"a", 30});
  read({"b", 31});
  read({"dropped", 32});
  read({"now"});
  read({"c", 33});
  read({"d", 40});
  EXPECT_THAT(open_lists(), ElementsAre("a", "b"));
  subscriptions[2].reset();
  pod_watch_reaches(35);
  EXPECT_THAT(open_lists(), ElementsAre("a", "b", HasSubstr("c&resourceVersion=33&")));
  transport.answer("%3Da", list_of({}, 41));
  transport.answer("%3Dc", list_of({}, 41));
  EXPECT_THAT(open_lists(), ElementsAre("b", "d")) << "a cordoned node goes first";
  transport.answer("%3Db", list_of({}, 41));
  EXPECT_THAT(open_lists(), ElementsAre("d", "now"));
  EXPECT_THAT(answers, ElementsAre("", "", ""));
}

TEST_F(Reading, AVersionTooLargeForTheCacheFallsBackToAConsistentList) {
  read({"n", 20});
  transport.finish(all_pods, {.status = 504,
                              .body = R"({"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}})",
                              .retry_after = 1s});
  EXPECT_THAT(open_lists(), ElementsAre("n"));
  EXPECT_THAT(answers, IsEmpty());
}

TEST_F(Reading, AListIsReadAsItArrivesButAnsweredOnlyWhenWhole) {
  read({"n", 20});
  transport.feed(all_pods, R"({"items":[)" + served("old", 2).dump() + ",");
  transport.finish(all_pods, {.status = 200});
  transport.pass(1s);
  transport.feed(all_pods, R"({"items":[)" + served("a", 2).dump());
  transport.finish(all_pods, {.status = 200, .body = R"(],"metadata":{"resourceVersion":"21"}})"});
  EXPECT_THAT(answers, ElementsAre(HasSubstr("not a complete JSON object"), "a;"));
}

TEST_F(Reading, AnErrorOrAnUnreadablePodIsAnsweredAndTriedAgain) {
  read({"n", 20});
  transport.finish(all_pods, {.status = 403});
  transport.pass(1s);
  transport.answer(all_pods, list_of({served("a", 2, R"({"metadata": {"labels": 1}})")}, 21));
  transport.pass(1s);
  transport.answer(all_pods, list_of({served("a", 2)}, 21));
  EXPECT_THAT(answers, ElementsAre(HasSubstr("cannot list the pods of node n"), HasSubstr("labels"), "a;"));
}

TEST_F(Reading, FollowingAnswersEachChangeAndSurvivesAnExpiredWatch) {
  read({"n", 20});
  transport.answer(all_pods, list_of({served("a", 2), served("b", 3)}, 21));
  subscriptions[0]->follow();
  subscriptions[0]->follow();
  ASSERT_EQ(transport.open(all_pods).size(), 1U);
  EXPECT_THAT(transport.open(all_pods)[0].path, testing::ContainsRegex("watch=true.*Version=21&.*nodeName%3Dn$"));
  transport.feed(all_pods, event_line("MODIFIED", served("a", 22)));
  transport.feed(all_pods, event_line("DELETED", served("a", 23)));
  transport.feed(all_pods, expired_line);
  transport.pass(1s);
  EXPECT_THAT(open_lists(), ElementsAre("n"));  // the cache is not known to have reached 23
  transport.answer(all_pods, list_of({}, 30));
  transport.feed("/api/v1/pods?watch", event_line("ADDED", served("c", 31)));
  EXPECT_THAT(answers, ElementsAre("a;b;", "b;", "", "c;"));
  subscriptions.clear();
  EXPECT_THAT(transport.open(all_pods), IsEmpty());
}

TEST_F(Reading, FollowingMayBeAskedForBeforeTheListAndEndingItSilencesALateAnswer) {
  read({"a", 20});
  read({"b", 20});
  subscriptions[0]->follow();
  transport.pass();
  subscriptions[1].reset();
  transport.answer("%3Db", list_of({served("late", 2)}, 21));
  transport.answer("%3Da", list_of({}, 21));
  EXPECT_THAT(answers, ElementsAre(""));
  EXPECT_EQ(transport.open("/api/v1/pods?watch").size(), 1U);
}

TEST_F(Reading, AClaimCountsIfNvidiasDriverAllocatedItOnWhicheverApiServesIt) {
  read({"n", 20});
  transport.answer(all_pods, list_of({served("a", 2, claiming_pod)}, 21));
  transport.finish("/apis/resource.k8s.io/v1/namespaces/team/resourceclaims/c", {.status = 404});
  transport.finish("/v1beta2/", {.status = 404});
  EXPECT_THAT(answers, IsEmpty());
  transport.answer("/v1beta1/", allocated_claim("gpu.nvidia.com"));
  for (const Json& claim :
       {allocated_claim("nic.example.com"), allocated_claim("gpu.nvidia.com", true), Json::object()}) {
    read({"n", 20});
    transport.answer(all_pods, list_of({served("a", 2, claiming_pod)}, 21));
    transport.answer("/v1beta1/", claim);
  }
  EXPECT_THAT(answers, ElementsAre("a:gpu;", "a;", "a;", "a;"));
}

TEST_F(Reading, AClaimThatIsRefusedIsAnErrorAndOneThatIsNowhereCountsAsAGpu) {
  read({"n", 20});
  transport.answer(all_pods, list_of({served("a", 2, claiming_pod)}, 21));
  transport.finish("/resourceclaims/", {.status = 403});
  EXPECT_THAT(transport.open("/resourceclaims/"), IsEmpty());
  transport.pass(1s);
  for (int api = 0; api < 3; ++api) transport.finish("/resourceclaims/", {.status = 404});
  EXPECT_THAT(answers, ElementsAre(HasSubstr("cannot get ResourceClaim team/c"), "a:gpu;"));
}

TEST_F(Reading, DaemonSetsAreLookedUpForGpuPodsOrWhenAskedFor) {
  Json pod = served("a", 2, daemon_pod);
  read({.node = "n", .not_before = 20, .check_all_daemon_sets = true});
  transport.answer(all_pods, list_of({pod}, 21));
  transport.finish("/apis/apps/v1/namespaces/team/daemonsets/d", {.status = 404});
  pod.merge_patch(Json::parse(gpu_pod));
  read({"n", 20});
  transport.answer(all_pods, list_of({pod}, 21));
  transport.answer("/daemonsets/d", served("d", 1));
  EXPECT_THAT(answers, ElementsAre("a:missing;", "a:gpu;"));
}

TEST(FleetWorkloads, OnlyAcceptedPodsAreKeptAndEqualNamesDoNotCollide) {
  ScriptedTransport transport;
  metrics::Metrics metrics;
  std::vector<std::string> heard;
  auto fleet = std::make_unique<FleetWorkloads>(
      transport, metrics,
      FleetWorkloads::Sink{
          [](const rules::Workload& pod) { return pod.uses_gpu && pod.phase != rules::Phase::finished; },
          [&](const std::vector<FleetWorkloads::Change>& changes) {
            for (const auto& [pod, gone] : changes) {
              heard.push_back((gone ? "-" : "+") + pod->namespace_name + "/" + pod->name);
            }
          },
          [&](bool fresh) { heard.emplace_back(fresh ? "fresh" : "stale"); }});
  Json pod = served("a", 2, claiming_pod);
  transport.answer(all_pods, list_of({served("a", 1, gpu_pod), pod, served("plain", 3)}, 5));
  transport.feed(all_pods, "");
  pod["status"]["phase"] = "Succeeded";
  transport.feed(all_pods, event_line("MODIFIED", pod) + event_line("DELETED", served("plain", 7)));
  EXPECT_THAT(heard, ElementsAre("+/a", "+team/a", "fresh", "-team/a"));
  fleet.reset();
  transport.pass();
  EXPECT_TRUE(transport.idle());
}

}  // namespace
}  // namespace gpufleet::informers
