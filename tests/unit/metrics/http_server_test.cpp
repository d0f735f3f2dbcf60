#include "metrics/http_server.hpp"

#include <civetweb.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace gpufleet::metrics {
namespace {

/// The status and the body, with a space between.
std::string ask(const HttpServer& server, const char* request) {
  std::array<char, 256> buffer{};
  auto* connection =
      mg_download("127.0.0.1", server.port(), 0, buffer.data(), buffer.size(), "%s HTTP/1.0\r\n\r\n", request);
  if (connection == nullptr) return buffer.data();
  std::string answer = std::to_string(mg_get_response_info(connection)->status_code) + " ";
  for (int size = 0; (size = mg_read(connection, buffer.data(), buffer.size())) > 0;)
    answer.append(buffer.data(), size);
  mg_close_connection(connection);
  return answer;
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

TEST(HttpServer, RefusesWhatIsNotOneHostAndPort) {
  for (const char* address : {"", ":", "8080", ":65536", ":-1", ":443s", ":80,:81", "::1:80", "127.0.0.1"}) {
    const auto server = HttpServer::listen(address, {});
    ASSERT_FALSE(server) << address;
    EXPECT_THAT(server.error().message(), testing::HasSubstr("is not an address"));
  }
}

}  // namespace
}  // namespace gpufleet::metrics
