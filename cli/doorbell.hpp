#pragma once

#include <csignal>

#include "base/time.hpp"

namespace gpufleet::cli {

/// Where the main thread sleeps, until another thread rings or SIGTERM or SIGINT arrives.
/// Make it before any thread, so that all inherit the blocked signals.
class Doorbell {
 public:
  Doorbell();
  ~Doorbell();
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;

  void ring() const;
  /// False once a signal has asked us to stop. A second signal ends the process at once.
  bool wait(Duration longest);

 private:
  sigset_t stop_signals_{};
  int signals_ = -1;
  int rings_ = -1;
  bool stopping_ = false;
};

}  // namespace gpufleet::cli
