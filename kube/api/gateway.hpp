#pragma once

#include "kube/api/open_writes.hpp"
#include "kube/api/response.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::kube {

/// Work on nodes in flight, new nodes, DaemonSets and status goes before bulk labelling and events.
enum class Lane { urgent, bulk };

struct GatewayOptions {
  /// The most requests at once. The limit in force adapts below it, to 429s and latency.
  int max_concurrency = 32;
  /// Until when writes may be sent, asked just before each. A write's timeout is cut to end by then, and one that
  /// would have too little time is answered with never_sent. Unset: no limit.
  std::function<SteadyTime()> write_deadline;
  /// Told whenever the queue's length or the limit changes.
  std::function<void(std::size_t queued, int limit)> observe;
  /// Told of every write and its outcome, even after closing.
  std::shared_ptr<OpenWrites> open_writes = std::make_shared<OpenWrites>();
};

/// The one queue for all that actors send, first in, first out within a lane. A 429, or a 5xx to a GET with
/// Retry-After, is retried here. Only the 429 with which a PodDisruptionBudget refuses an eviction goes to the caller.
/// Any thread may call; answers come on the transport's thread.
class Gateway {
 public:
  Gateway(Transport& transport, GatewayOptions options);
  ~Gateway();
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;

  void send(Request request, Lane lane, Transport::Done done);
  /// Drops what is queued; writes in flight run to their end. No answer starts afterwards.
  void close();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace gpufleet::kube
