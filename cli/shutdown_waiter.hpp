#pragma once

#include <csignal>

#include "base/time.hpp"

namespace gpufleet::cli {

/// Where the main thread sleeps, until another thread wakes it or SIGTERM or SIGINT arrives.
/// Make it before any thread, so that all inherit the blocked signals.
class ShutdownWaiter {
 public:
  ShutdownWaiter();
  ~ShutdownWaiter();
  ShutdownWaiter(const ShutdownWaiter&) = delete;
  ShutdownWaiter& operator=(const ShutdownWaiter&) = delete;

  void wake() const;
  /// False once a signal has asked us to stop. A second signal ends the process at once.
  bool wait(Duration longest);

 private:
  sigset_t stop_signals_{};
  int signals_ = -1;
  int wakeups_ = -1;
  bool stopping_ = false;
};

}  // namespace gpufleet::cli
