#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace gpufleet::support {

inline sockaddr_in loopback_address(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

/// Serves each connection to a loopback port on a thread of its own. Destroying it shuts them all down.
class Listener {
 public:
  explicit Listener(std::function<void(int socket)> serve) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address = loopback_address(0);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || listen(socket_, 128) != 0 || getsockname(socket_, generic, &size) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot listen");
    }
    port_ = ntohs(address.sin_port);
    acceptor_ = std::thread([this, handler = std::move(serve)] {
      for (int peer = 0; (peer = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
        const std::lock_guard lock(mutex_);
        peers_.emplace_back(peer, [handler, peer] {
          handler(peer);
          shutdown(peer, SHUT_RDWR);
        });
      }
    });
  }

  ~Listener() {
    shutdown(socket_, SHUT_RDWR);
    acceptor_.join();
    for (auto& [peer, thread] : peers_) {
      shutdown(peer, SHUT_RDWR);
      thread.join();
      close(peer);
    }
    close(socket_);
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  int port() const { return port_; }
  std::size_t accepted() const {
    const std::lock_guard lock(mutex_);
    return peers_.size();
  }

 private:
  int socket_;
  int port_ = 0;
  mutable std::mutex mutex_;
  std::vector<std::pair<int, std::thread>> peers_;
  std::thread acceptor_;
};

}  // namespace gpufleet::support
