#pragma once

#include <atomic>

#include "base/time.hpp"

namespace gpufleet::cli {

/// What /healthz and /readyz say. Any thread may call.
class Probes {
 public:
  static constexpr Duration longest_silence = std::chrono::seconds(60);

  /// The actors have answered a ping, or there are none to ask.
  void alive(SteadyTime now) { last_alive_ = now; }
  /// Null when ready. The text must be a literal.
  void set_waiting_for(const char* what) { waiting_for_ = what; }

  Result<std::string> health(SteadyTime now) const {
    const Duration silence = now - last_alive_.load();
    if (silence <= longest_silence) return "ok";
    return failure("the controller has not answered for " + format_duration(silence));
  }

  Result<std::string> readiness() const {
    const char* what = waiting_for_;
    if (what == nullptr) return "ok";
    return failure(std::string("waiting for ") + what);
  }

 private:
  std::atomic<SteadyTime> last_alive_;
  std::atomic<const char*> waiting_for_ = "the API server";
};

}  // namespace gpufleet::cli
