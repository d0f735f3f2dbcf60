#pragma once

#include "base/result.hpp"

namespace gpufleet::kube {

struct ServerUrl {
  bool tls = true;
  std::string host;  // an IPv6 address keeps its brackets
  std::string port;
  std::string prefix;  // the path before /api, with no slash at its end

  std::string text() const { return (tls ? "https://" : "http://") + host + ":" + port + prefix; }
  bool loopback() const;
};

/// With no scheme, it is https.
Result<ServerUrl> parse_server_url(const std::string& text);

}  // namespace gpufleet::kube
