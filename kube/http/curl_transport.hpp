#pragma once

#include "kube/auth/config.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::kube {

struct TransportOptions {
  /// Told of every finished request, but not of streams.
  std::function<void(std::string_view method, int status, std::chrono::microseconds latency)> observe;
  /// A connection in use that is silent for this long is pinged, and closed if as long again brings no answer.
  Duration patience = std::chrono::seconds(10);
};

/// HTTP/2 through libcurl's multi interface, on a thread and connections of its own.
class CurlTransport final : public Transport {
 public:
  explicit CurlTransport(Config config, TransportOptions options = {});
  ~CurlTransport() override;

  /// Ends the thread. No callback runs afterwards, and later calls are ignored.
  void stop();

  Handle send(Request request, Done done) override;
  Handle stream(Request request, Data data, Done done) override;
  Handle after(Duration delay, std::function<void()> task) override;
  void cancel(Handle handle) override;
  SteadyTime steady_now() const override;
  WallTime wall_now() const override;
  double jitter() override;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace gpufleet::kube
