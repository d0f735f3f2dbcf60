#pragma once

#include <algorithm>

#include "kube/http/transport.hpp"

namespace gpufleet::informers {

/// Pauses that double from a quarter of a second to 8 s, plus up to as much again at random. Two minutes without a
/// failure start it afresh; a success does not, since a list that works may be followed by a watch that never does.
class Backoff {
 public:
  Duration next(kube::Transport& transport, std::optional<Duration> retry_after = std::nullopt) {
    const SteadyTime now = transport.steady_now();
    if (now - resumed_ > calm) step_ = first;
    const auto jitter = std::chrono::duration_cast<Duration>(step_ * transport.jitter());
    const Duration pause = std::max(step_, std::min(retry_after.value_or(Duration{}), calm)) + jitter;
    step_ = std::min(2 * step_, longest);
    resumed_ = now + pause;
    return pause;
  }

 private:
  static constexpr Duration first{250};
  static constexpr Duration longest = std::chrono::seconds(8);
  static constexpr Duration calm = std::chrono::minutes(2);

  Duration step_ = first;
  SteadyTime resumed_;
};

}  // namespace gpufleet::informers
