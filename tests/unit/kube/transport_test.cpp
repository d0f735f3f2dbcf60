#include <gmock/gmock.h>

#include <future>

#include "kube/api/call.hpp"
#include "kube/api/response.hpp"
#include "kube/auth/credentials.hpp"
#include "kube/http/curl_transport.hpp"
#include "tests/support/relay.hpp"
#include "tests/unit/kube/sandbox.hpp"
#include "tests/unit/kube/tls_server.hpp"

namespace gpufleet::kube {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct Curl : testing::Test, Sandbox {
  Curl() {
    config.server = server.url();
    sources.authority.data = certificate.pem();
  }
  CurlTransport& connect(TransportOptions options = {}) {
    config.credentials = std::make_shared<Credentials>(sources);
    return transport.emplace(config, std::move(options));
  }
  Response get() { return call(connect(), {.path = "/"}); }

  support::Certificate certificate{"server"};
  TlsServer server{certificate};
  Config config;
  CredentialSources sources;
  std::optional<CurlTransport> transport;
};

TEST_F(Curl, ARequestCarriesItsBodyTokenAndClientCertificate) {
  const support::Certificate client("ann");
  sources.certificate.data = client.pem();
  sources.key.data = client.key_pem();
  sources.token.data = "t";
  config.server += "/prefix/";
  EXPECT_THAT(call(connect(), {"PATCH", "/a?b=%2F", "{}", merge_patch_type}).body,
              AllOf(StartsWith("PATCH /prefix/a?b=%2F "), HasSubstr("Authorization: Bearer t\r\n"),
                    HasSubstr(merge_patch_type), EndsWith("\r\n\r\n{}/CN=ann")));
  sources.key.data = certificate.key_pem();
  EXPECT_THAT(get().error, HasSubstr("check client-certificate and client-key"));
}

TEST_F(Curl, ABodyGoesToTheRequestsSinkAndIsNotHeld) {
  std::string passed;
  const Response response = call(connect(), {.path = "/a", .sink = [&](std::string_view chunk) { passed += chunk; }});
  EXPECT_EQ(response.status, 200);
  EXPECT_EQ(response.body, "");
  EXPECT_THAT(passed, StartsWith("GET /a "));
}

TEST_F(Curl, AnUnknownAuthorityIsRefusedUnlessTheConfigSaysOtherwise) {
  for (const std::string& authority : {support::Certificate("other").pem(), std::string("not PEM"), std::string()}) {
    sources.authority.data = authority;
    const Response response = get();
    EXPECT_THAT(describe(response), HasSubstr("check certificate-authority"));
    EXPECT_TRUE(response.never_sent && response.misconfigured);
  }
  config.skip_tls_verify = true;
  EXPECT_EQ(get().status, 200);
}

TEST_F(Curl, TheServerNameIsVerifiedAndCanBeSet) {
  const support::Certificate named("server", "DNS:api.test");
  const TlsServer other(named);
  config.server = other.url();
  sources.authority.data = named.pem();
  EXPECT_THAT(get().error, HasSubstr("tls-server-name"));
  config.tls_server_name = "api.test";
  EXPECT_THAT(get().body, HasSubstr("Host: 127.0.0.1:"));
}

TEST_F(Curl, ARotatedTokenOrAuthorityIsPickedUpOnTheFirstRefusal) {
  sources.token.file = write("token", "stale");
  connect();
  ASSERT_TRUE(config.credentials->current(transport->steady_now()));
  write("token", "fresh");
  EXPECT_THAT(call(*transport, {.path = "/"}).body, HasSubstr("Bearer fresh"));

  sources.authority.file = write("ca", support::Certificate("old").pem());
  connect();
  ASSERT_TRUE(config.credentials->current(transport->steady_now()));
  write("ca", certificate.pem());
  EXPECT_EQ(call(*transport, {.path = "/"}).status, 200);
}

TEST_F(Curl, AProxyCarriesTheConnectionAndNeverSeesTheToken) {
  std::promise<std::string> asked;
  const support::Listener proxy([&](int client) {
    std::array<char, 4096> head{};
    asked.set_value({head.data(), static_cast<std::size_t>(read(client, head.data(), head.size()))});
    const std::string_view agreed = "HTTP/1.1 200 OK\r\n\r\n";
    ::send(client, agreed.data(), agreed.size(), MSG_NOSIGNAL);
    support::relay_bytes(client, server.port(), [] { return false; });
  });
  config.proxy_url = fmt::format("http://127.0.0.1:{}", proxy.port());
  sources.token.data = "secret";
  EXPECT_THAT(get().body, HasSubstr("Bearer secret"));
  ASSERT_EQ(proxy.accepted(), 1U);
  EXPECT_THAT(asked.get_future().get(), AllOf(StartsWith("CONNECT 127.0.0.1:"), Not(HasSubstr("secret"))));
}

TEST_F(Curl, AFailureSaysWhetherTheServerMayHaveActed) {
  const Response cut = call(connect(), {"PUT", "/cut", "{}"});
  EXPECT_TRUE(error_of(cut).outcome_unknown());
  EXPECT_EQ(cut.body, "");
  EXPECT_TRUE(call(*transport, {.path = "/", .timeout = 0s}).never_sent);
  const support::Listener hangs_up([](int) {});
  config.server = fmt::format("https://127.0.0.1:{}", hangs_up.port());
  const Response unreached = get();
  EXPECT_TRUE(unreached.never_sent && !unreached.misconfigured);
  EXPECT_THAT(describe(unreached), StartsWith("cannot reach the API server at " + config.server));
}

TEST_F(Curl, AConnectionIsReusedUntilARequestTimesOut) {
  connect();
  for (int round = 0; round < 3; ++round) EXPECT_EQ(call(*transport, {.path = "/"}).status, 200);
  EXPECT_EQ(server.connections(), 1U);
  EXPECT_THAT(call(*transport, {.path = "/stall", .timeout = 100ms}).error, HasSubstr("no answer"));
  EXPECT_EQ(call(*transport, {.path = "/"}).status, 200);
  EXPECT_EQ(server.connections(), 2U);
}

TEST_F(Curl, CallRetriesAsAskedAndEachAttemptIsObserved) {
  std::vector<int> statuses;
  connect({[&](std::string_view, int status, auto) { statuses.push_back(status); }});
  EXPECT_EQ(describe(call(*transport, {.path = "/busy"})), "the API server answered 429: busy");
  EXPECT_EQ(statuses, std::vector(11, 429));
}

TEST_F(Curl, AStreamStartsWithAnEmptyChunkAndStopsAtOnceWhenCancelled) {
  std::vector<std::string> seen;
  std::promise<void> cancelled;
  Transport::Handle handle = 0;
  connect().post([&] {
    const auto on_data = [&](std::string_view chunk) {
      seen.emplace_back(chunk);
      if (chunk != "a") return;
      transport->cancel(handle);
      cancelled.set_value();
    };
    handle = transport->stream({.path = "/stream"}, on_data, [&](const Response&) { seen.emplace_back("done"); });
  });
  ASSERT_EQ(cancelled.get_future().wait_for(60s), std::future_status::ready);
  call(*transport, {.path = "/"});
  transport->stop();
  EXPECT_THAT(seen, testing::ElementsAre("", "a"));
}

TEST_F(Curl, AStreamsErrorBodyIsInTheResponse) {
  std::promise<Response> ended;
  connect().stream(
      {.path = "/busy"}, [](std::string_view) { ADD_FAILURE(); },
      [&](Response got) { ended.set_value(std::move(got)); });
  EXPECT_EQ(ended.get_future().get().body, "busy");
  transport->stop();
}

TEST_F(Curl, TimersRunInOrderUnlessCancelledAndNothingRunsAfterStop) {
  std::string order;
  std::promise<void> last;
  connect().post([&] {
    transport->post([&] { order += 'a'; });
    transport->cancel(transport->after(0ms, [&] { order += 'x'; }));
    transport->post([&] { order += 'b'; });
    transport->after(20ms, [&] { last.set_value(); });
    transport->after(Duration::max(), [&] { order += 'x'; });
  });
  last.get_future().wait();
  transport->stop();
  EXPECT_EQ(order, "ab");
  EXPECT_EQ(call(*transport, {.path = "/"}).error, "the client has stopped");
}

}  // namespace
}  // namespace gpufleet::kube
