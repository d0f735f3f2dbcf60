#pragma once

#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <atomic>

#include "tests/support/loopback.hpp"

namespace gpufleet::support {

/// Copies bytes both ways between a socket and a loopback port, dropping them while `silent` says so.
inline void relay_bytes(int client, int port, const std::function<bool()>& silent) {
  const int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address = loopback_address(port);
  const int on = 1;
  for (const int end : {client, server}) setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  std::array<pollfd, 2> ends{{{client, POLLIN, 0}, {server, POLLIN, 0}}};
  std::array<char, 16384> chunk{};
  bool open = connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  while (open && poll(ends.data(), ends.size(), -1) > 0) {
    const std::size_t from = ends[0].revents != 0 ? 0 : 1;
    const ssize_t size = read(ends.at(from).fd, chunk.data(), chunk.size());
    if (size > 0) {
      open = silent() || send(ends.at(1 - from).fd, chunk.data(), size, MSG_NOSIGNAL) == size;
    } else if (from == 1 && silent()) {
      ends[1].fd = -1;  // not even the server's goodbye gets through
    } else {
      open = false;
    }
  }
  close(server);
}

/// Stands between a client and a loopback server, like a load balancer that can fail.
class Relay {
 public:
  explicit Relay(int server_port)
      : listener_([this, server_port](int client) {
          const int born = generation_;
          if (!refusing_) relay_bytes(client, server_port, [&] { return born != generation_; });
        }) {}

  int port() const { return listener_.port(); }
  std::size_t accepted() const { return listener_.accepted(); }
  /// The connections that exist stay open but carry nothing from now on. New ones work.
  void silence() { ++generation_; }
  void refuse_new(bool refusing) { refusing_ = refusing; }

 private:
  std::atomic<int> generation_ = 0;
  std::atomic<bool> refusing_ = false;
  Listener listener_;
};

}  // namespace gpufleet::support
