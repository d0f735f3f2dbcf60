#pragma once

#include "kube/http/connection.hpp"
#include "kube/http/curl_transport.hpp"

namespace gpufleet::kube {

/// The requests in flight and the connections that carry them. All on one thread.
class ConnectionPool {
 public:
  ConnectionPool(Config config, TransportOptions options);

  /// Takes the request; the next `run` sends it.
  void add(std::unique_ptr<Exchange> exchange);
  /// Safe inside a callback.
  void cancel(Transport::Handle handle);
  /// Waits until there is something to do, `until` comes or `wakeup` is readable, then does it and calls back.
  /// Returns whether `wakeup` is readable.
  bool run(Instant until, int wakeup);

 private:
  void start(Exchange& exchange);
  void ended(Exchange& exchange, CURLcode code);
  bool has_new_identity(const Exchange& refused) const;
  void finish(Exchange& exchange);
  void stalled(const Connection& connection);
  void enforce_deadlines();
  void check_health(Connection& connection, Instant now);
  Instant health_due(const Connection& connection) const;
  Instant next_due() const;

  Endpoint endpoint_;
  TransportOptions options_;
  std::string unusable_;  // why no request can be sent
  std::vector<std::unique_ptr<Exchange>> exchanges_;
  std::vector<std::unique_ptr<Connection>> connections_;  // destroyed first, while their exchanges live
  std::vector<pollfd> polled_;
  std::vector<std::size_t> socket_counts_;
};

}  // namespace gpufleet::kube
