#include "metrics/http_server.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netdb.h>

#include <array>

#include "base/descriptor.hpp"

namespace gpufleet::metrics {
namespace {

Descriptor connect_to(const HttpServer& server, const char* host = "127.0.0.1") {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* address = nullptr;
  if (getaddrinfo(host, std::to_string(server.port()).c_str(), &hints, &address) != 0) return Descriptor();
  Descriptor connection(socket(address->ai_family, SOCK_STREAM, 0));
  if (connect(connection.get(), address->ai_addr, address->ai_addrlen) != 0) connection.close();
  freeaddrinfo(address);
  return connection;
}

/// All that the server sends.
std::string send_and_read(const Descriptor& connection, const std::string& request) {
  send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string answer;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(connection.get(), buffer.data(), buffer.size())) > 0;) {
    answer.append(buffer.data(), size);
  }
  return answer;
}

/// The status and the body, with a space between.
std::string ask(const HttpServer& server, const std::string& request, const std::string& headers = {},
                const char* host = "127.0.0.1") {
  const std::string answer = send_and_read(connect_to(server, host), request + " HTTP/1.1\r\n" + headers + "\r\n");
  const std::size_t head_end = answer.find("\r\n\r\n");
  return head_end == std::string::npos ? "no answer" : answer.substr(9, 4) + answer.substr(head_end + 4);
}

Result<std::unique_ptr<HttpServer>> serve_health(const std::string& address) {
  return HttpServer::listen(address, {{"/healthz", [] { return Result<std::string>("ok"); }}});
}

TEST(HttpServer, ServesItsPagesAndNothingElse) {
  const auto server =
      HttpServer::listen("127.0.0.1:0", {{"/healthz", [] { return Result<std::string>("ok"); }},
                                         {"/large", [] { return Result<std::string>(std::string(1 << 20, 'x')); }},
                                         {"/readyz", []() -> Result<std::string> { return failure("listing"); }},
                                         {"/throws", []() -> Result<std::string> { throw std::range_error("no"); }}});
  ASSERT_TRUE(server) << server.error().message();
  EXPECT_EQ(ask(**server, "GET /healthz"), "200 ok");
  EXPECT_EQ(ask(**server, "GET /healthz?verbose"), "200 ok");
  EXPECT_EQ(ask(**server, "GET /large").size(), (1U << 20) + 4);
  EXPECT_EQ(ask(**server, "GET /readyz"), "503 listing");
  EXPECT_EQ(ask(**server, "GET /throws"), "500 no");
  EXPECT_EQ(ask(**server, "GET /README.md"), "404 not found");
  EXPECT_EQ(ask(**server, "DELETE /healthz"), "405 only GET is served");

  const auto second = HttpServer::listen("127.0.0.1:" + std::to_string((*server)->port()), {});
  ASSERT_FALSE(second);
  EXPECT_THAT(second.error().message(), testing::HasSubstr("Address already in use"));
}

TEST(HttpServer, APageIsSentWholeAndUncompressedAndTheConnectionClosed) {
  const auto server = serve_health("127.0.0.1:0").value();
  EXPECT_EQ(ask(*server, "GET /healthz", "Accept-Encoding: gzip, br\r\nRange: bytes=0-0,7-9\r\n"), "200 ok");
  EXPECT_THAT(send_and_read(connect_to(*server), "HEAD /healthz HTTP/1.1\r\n\r\n"),
              testing::AllOf(testing::HasSubstr("Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"),
                             testing::HasSubstr("Content-Length: 2\r\n"), testing::HasSubstr("Connection: close\r\n"),
                             testing::EndsWith("\r\n\r\n")));
}

TEST(HttpServer, AnOversizedOrSilentRequestDoesNotKeepOthersOut) {
  const auto server = serve_health("127.0.0.1:0").value();
  std::string headers;
  while (headers.size() < 20'000) headers += "X-Padding: more\r\n";
  EXPECT_THAT(ask(*server, "GET /healthz", headers), testing::Not(testing::StartsWith("200")));
  const std::array silent{connect_to(*server), connect_to(*server)};
  EXPECT_EQ(ask(*server, "GET /healthz"), "200 ok");
}

TEST(HttpServer, NoHostMeansIPv4AndIPv6) {
  const auto server = serve_health(":0").value();
  EXPECT_EQ(ask(*server, "GET /healthz"), "200 ok");
  EXPECT_THAT(serve_health(":" + std::to_string(server->port())).error().cause,
              testing::HasSubstr("Address already in use"));
  const auto only_ipv6 = serve_health("[::1]:0");
  if (!only_ipv6) GTEST_SKIP() << "this host has no IPv6: " << only_ipv6.error().cause;
  EXPECT_EQ(ask(**only_ipv6, "GET /healthz", {}, "::1"), "200 ok");
  EXPECT_EQ(ask(*server, "GET /healthz", {}, "::1"), "200 ok");
}

TEST(HttpServer, RefusesWhatIsNotOneHostAndPort) {
  for (const char* address : {"", ":", "8080", ":65536", ":-1", ":443s", ":80,:81", "::1:80", "127.0.0.1"}) {
    const auto server = HttpServer::listen(address, {});
    ASSERT_FALSE(server) << address;
    EXPECT_THAT(server.error().message(), testing::HasSubstr("is not an address"));
  }
}

TEST(HttpServer, AnswersBesideAnyNumberOfIdleSlowAndDeafClients) {
  const auto server =
      HttpServer::listen("127.0.0.1:0", {{"/healthz", [] { return Result<std::string>("ok"); }},
                                         {"/large", [] { return Result<std::string>(std::string(8 << 20, 'x')); }}})
          .value();
  std::vector<Descriptor> others;
  const auto add = [&](int count, std::string_view start) {
    while (count-- > 0) send(others.emplace_back(connect_to(*server)).get(), start.data(), start.size(), MSG_NOSIGNAL);
  };
  add(300, "");
  add(100, "GET /healthz HT");
  add(4, "GET /large HTTP/1.1\r\n\r\n");
  EXPECT_EQ(ask(*server, "GET /healthz"), "200 ok");
  EXPECT_THAT(send_and_read(others[399], "TP/1.1\r\n\r\n"), testing::EndsWith("ok")) << "a slow one is still served";
  EXPECT_EQ(send_and_read(others[0], "GET /healthz HTTP/1.1\r\n\r\n"), "") << "the oldest has made room";
}

}  // namespace
}  // namespace gpufleet::metrics
