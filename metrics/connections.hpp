#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <thread>

#include "base/descriptor.hpp"

namespace gpufleet::metrics {

/// Serves one request on each connection to a listening socket, from one thread that never waits for a client. When
/// there are too many, the oldest is closed. So no number of idle or slow clients keeps a probe from its answer.
class Connections {
 public:
  /// From the head of a request to the whole answer.
  using Answer = std::function<std::string(std::string_view)>;

  /// The socket must outlive this, and takes no connection afterwards.
  Connections(int listener, Answer answer);
  ~Connections();
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;

 private:
  struct Client {
    Descriptor socket;  // closed when it is done with
    std::chrono::steady_clock::time_point deadline;
    std::string received;
    std::string unsent;
  };

  void run();
  /// False once the listener has been shut down.
  bool accept_some();
  void serve(Client& client);
  void drop_excess();

  int listener_;
  Answer answer_;
  std::deque<Client> clients_;  // oldest first
  std::thread thread_;
};

}  // namespace gpufleet::metrics
