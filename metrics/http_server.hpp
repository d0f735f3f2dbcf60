#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/result.hpp"

namespace gpufleet::metrics {

/// Serves a few text pages until it is destroyed.
class HttpServer {
 public:
  /// By path. An error is served with status 503. Called on the server's thread.
  using Pages = std::map<std::string, std::function<Result<std::string>()>>;

  /// The address is ":8080", "127.0.0.1:8080" or "[::1]:8080".
  static Result<std::unique_ptr<HttpServer>> listen(const std::string& address, Pages pages);
  virtual ~HttpServer() = default;

  /// The port in use, for an address that asked for port 0.
  virtual int port() const = 0;
};

}  // namespace gpufleet::metrics
