#pragma once

#include <poll.h>

#include "kube/http/exchange.hpp"

namespace gpufleet::kube {

/// One HTTP/2 connection, as a libcurl multi handle of its own. That is the only way to choose which requests share
/// a connection, and to be sure that a suspect one is never used again. Over HTTP/1.1 it is a few sockets.
class Connection {
 public:
  /// `first` decides which other exchanges it accepts.
  explicit Connection(const Exchange& first);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  bool accepts(const Exchange& exchange) const;
  void add(Exchange& exchange);
  void remove(Exchange& exchange);
  /// Its running exchanges may finish, but it accepts no new one.
  void retire() { retired_ = true; }
  bool retired() const { return retired_; }
  const std::vector<Exchange*>& exchanges() const { return exchanges_; }

  const std::vector<pollfd>& sockets() const { return sockets_; }
  /// When `run` must be called even if no socket is ready.
  Instant due() const { return undrained_ ? Instant{} : timer_; }
  /// Reads and writes what it can, given the results of poll for `sockets`.
  void run(const pollfd* polled, std::size_t count);
  /// An exchange that has ended, or null.
  Exchange* next_ended(CURLcode& code);

  void heard() { heard_ = true; }
  void set_multiplexed(bool multiplexed) { multiplexed_ = multiplexed; }
  bool multiplexed() const { return multiplexed_; }
  Instant silent_since() const { return silent_since_; }

 private:
  static int on_socket(CURL* easy, curl_socket_t socket, int what, void* self, void* unused) noexcept;
  static int on_timer(CURLM* multi, long milliseconds, void* self) noexcept;
  void act(curl_socket_t socket, int readiness);

  CURLM* multi_;
  bool for_streams_;
  bool exclusive_;
  bool retired_ = false;
  bool multiplexed_ = true;
  bool heard_ = false;
  bool undrained_ = false;
  Instant timer_ = Instant::max();
  Instant silent_since_;
  std::vector<pollfd> sockets_;
  std::vector<Exchange*> exchanges_;
};

}  // namespace gpufleet::kube
