#include "kube/api/call.hpp"
#include "kube/api/response.hpp"
#include "tests/e2e/fixture.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/relay.hpp"

namespace gpufleet::e2e {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

struct Client : Fixture {
  Client() : Fixture({.crds = ""}) {}

  /// `gpufleet run` must refuse to start, in one line of JSON.
  std::string refusal(const std::filesystem::path& kubeconfig) {
    const auto outcome =
        cli({"run", "--kubeconfig", kubeconfig, "--metrics-bind-address=0", "--health-probe-bind-address", "0"});
    EXPECT_EQ(outcome.exit_code, 1);
    return Json::parse(outcome.err).at("msg");
  }

  std::filesystem::path kubeconfig_with(const std::string& cluster_key, const std::string& value) {
    Json config = Json::parse(lab::read_file(plane.controller_kubeconfig()));
    config["clusters"][0]["cluster"][cluster_key] = value;
    return plane.dir().write("changed.kubeconfig", config.dump());
  }
};

TEST_F(Client, Http2CarriesManyStreamsAndASilentConnectionIsReplaced) {
  constexpr int watches = 12;
  constexpr int writes = 100;
  support::Relay relay(plane.port());
  kube::Config config = lab::config_from(plane.controller_kubeconfig());
  config.server = fmt::format("https://127.0.0.1:{}", relay.port());
  std::atomic<std::ptrdiff_t> events = 0;
  std::atomic<int> created = 0;
  std::atomic<int> found_silent = 0;
  kube::CurlTransport transport(config, {.patience = 2s});

  const std::string path = kinds::config_maps.path(lab::jobs_namespace);
  const Json map{{"metadata", {{"generateName", "map-"}}}, {"data", {{"filler", std::string(20'000, 'x')}}}};
  const auto create = [&](int count) {
    const int wanted = created + count;
    while (count-- > 0) {
      transport.send({"POST", path, map.dump()}, [&](const kube::Response& answer) {
        EXPECT_TRUE(answer.status == 201 && Json::accept(answer.body)) << kube::describe(answer);
        ++created;
      });
    }
    lab::wait_until("every answer", [&] { return created == wanted; });
  };
  create(writes);
  const std::size_t for_writes = relay.accepted();
  EXPECT_LE(for_writes, writes / 4U);

  // The watches start from the server's cache. With etcd 3.4, one that names no version fails after any other write.
  lab::wait_until("the server's cache", [&] {
    const Json cached = Json::parse(api.send({.path = path + "?resourceVersion=0"}).body);
    return std::ssize(at(cached, {"items"})) >= writes;
  });
  for (int index = 0; index < watches; ++index) {
    transport.stream(
        {.path = path + "?watch=true&resourceVersion=0", .timeout = 5min},
        [&](std::string_view chunk) { events += std::count(chunk.begin(), chunk.end(), '\n'); },
        [&](const kube::Response& end) {
          EXPECT_THAT(kube::describe(end), testing::EndsWith("went silent"))
              << events << " events after " << created << " writes";
          ++found_silent;
        });
  }
  // The tail of a burst must arrive with no later event to push it. The server drops a watch that is ten behind.
  for (int burst = 0; burst < 10; ++burst) {
    if (burst > 0) create(burst);
    lab::wait_until(
        "every event", [&] { return events >= watches * created; }, 20s);
  }
  EXPECT_THAT(relay.accepted() - for_writes, testing::AllOf(testing::Ge(1U), testing::Le(watches / 4U)));

  forget();
  lab::ensure_stays(
      "pings to keep the quiet watches open", [&] { return found_silent == 0; }, 5s);
  EXPECT_THAT(requests(), testing::IsEmpty()) << "a ping is no API request";

  relay.silence();
  lab::wait_until("the silence to be noticed", [&] { return found_silent == watches; });
  EXPECT_EQ(kube::call(transport, {.path = "/version"}).status, 200) << "the idle connections are dead too";
}

TEST_F(Client, RunNamesWhatKeepsItFromStartingAndWaitsOnlyForAnUnreachableServer) {
  EXPECT_THAT(refusal(plane.dir().write("broken.kubeconfig", "clusters: [\n")), HasSubstr("broken.kubeconfig:2: "));
  const auto stranger = plane.dir().write("stranger.crt", support::Certificate("stranger").pem());
  EXPECT_THAT(refusal(kubeconfig_with("certificate-authority", stranger)), HasSubstr("check certificate-authority"));
  EXPECT_THAT(refusal(plane.write_kubeconfig("wrong", "wrong")), HasSubstr("401 Unauthorized"));
  EXPECT_THAT(refusal(plane.write_kubeconfig("powerless", token_for("default"))),
              testing::AllOf(HasSubstr("cannot list resource \"nodes\""), HasSubstr("RBAC")));
  EXPECT_EQ(cli({"run", "--threads=0"}).exit_code, 2);
  EXPECT_EQ(cli({"run", "--no-such-flag"}).exit_code, 2);

  support::Relay relay(plane.port());
  relay.refuse_new(true);
  const auto relayed = kubeconfig_with("server", fmt::format("https://127.0.0.1:{}", relay.port()));
  auto& impatient = start_controller({.flags = {"--startup-timeout=500ms"}, .kubeconfig = relayed});
  EXPECT_EQ(impatient.wait_for_exit(), 1);
  EXPECT_THAT(impatient.log(), HasSubstr("cannot reach the API server"));

  auto& patient = start_controller({.kubeconfig = relayed});
  lab::wait_until("a warning", [&] { return patient.log().find("retrying") != std::string::npos; });
  EXPECT_EQ(patient.probe("/healthz").body, "ok");
  EXPECT_EQ(patient.probe("/readyz").status, 503);
  relay.refuse_new(false);
  lab::wait_until("readiness", [&] { return patient.probe("/readyz").body == "ok"; });
  EXPECT_EQ(patient.terminate(), 0);
}

}  // namespace
}  // namespace gpufleet::e2e
