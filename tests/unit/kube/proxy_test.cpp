#include "kube/http/proxy.hpp"

#include <gtest/gtest.h>

#include "tests/unit/kube/sandbox.hpp"

namespace gpufleet::kube {
namespace {

TEST(Proxy, NoProxyIsMatchedAsGoMatchesIt) {
  struct Case {
    const char* server;
    std::vector<const char*> direct;
    std::vector<const char*> proxied;
  };
  for (const Case& each : std::vector<Case>{
           {"API.corp.test:6443",
            {"*", "a, *", "corp.test", ".corp.test", "*.corp.test", "api.CORP.test", "b , corp.test:6443"},
            {"", ",", "orp.test", ".api.corp.test", "*.api.corp.test", "corp.test:443", "10.0.0.0/8", ":6443"}},
           {"10.96.0.1",
            {"10.96.0.1", "10.96.0.1:443", "10.96.0.0/12", "0.0.0.0/0"},
            {"10.96.0.1:6443", "0.1", ".0.1", "10.112.0.0/12", "10.96.0.0/33", "10.96.0.0/", "::/0"}},
           {"[fd00:10:96::1]:6443",
            {"fd00:10:96:0::1", "[fd00:10:96::1]:6443", "fc00::/7", "fd00:10:96::/108"},
            {"[fd00:10:96::1]:443", "fe00::/7", "fd00:10:97::/48", "0.0.0.0/0"}}}) {
    const ServerUrl server = parse_server_url(each.server).value();
    for (const char* list : each.direct) EXPECT_TRUE(bypasses_proxy(server, list)) << each.server << " " << list;
    for (const char* list : each.proxied) EXPECT_FALSE(bypasses_proxy(server, list)) << each.server << " " << list;
  }
}

TEST(Proxy, TheKubeconfigComesBeforeTheEnvironmentAndCapitalsBeforeSmallLetters) {
  Sandbox sandbox;
  const auto chosen = [](const char* server, const char* proxy_url = "") {
    return proxy_for(parse_server_url(server).value(), proxy_url);
  };
  for (const char* name : {"HTTPS_PROXY", "NO_PROXY"}) sandbox.set_variable(name, "");
  sandbox.set_variable("https_proxy", "small.test:1");
  sandbox.set_variable("HTTP_PROXY", "plain.test:1");
  sandbox.set_variable("no_proxy", "b.test");
  EXPECT_EQ(chosen("a.test"), "small.test:1");
  EXPECT_EQ(chosen("http://a.test"), "plain.test:1");
  EXPECT_EQ(chosen("b.test"), "");
  EXPECT_EQ(chosen("127.0.0.1"), "");
  EXPECT_EQ(chosen("b.test", "socks5://own.test:1"), "socks5h://own.test:1");
  sandbox.set_variable("HTTPS_PROXY", "capital.test:1");
  sandbox.set_variable("NO_PROXY", "a.test");
  EXPECT_EQ(chosen("a.test"), "");
  EXPECT_EQ(chosen("b.test"), "capital.test:1");
}

}  // namespace
}  // namespace gpufleet::kube
