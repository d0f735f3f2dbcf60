#pragma once

// Which proxy serves the API server. libcurl reads the same variables, but not by the rules of Go, and so of kubectl.

#include <string_view>

#include "kube/http/server_url.hpp"

namespace gpufleet::kube {

/// Whether an entry of a NO_PROXY list covers the server.
bool bypasses_proxy(const ServerUrl& server, std::string_view no_proxy);

/// The kubeconfig's `proxy_url` or else the environment's proxy, as libcurl takes it. Empty: connect directly.
std::string proxy_for(const ServerUrl& server, const std::string& proxy_url);

}  // namespace gpufleet::kube
