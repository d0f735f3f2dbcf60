#pragma once

#include <algorithm>
#include <optional>

#include "base/time.hpp"

namespace gpufleet {

/// How long to wait before trying again: `first` after one failure, twice that after two, and so on up to `longest`.
struct Backoff {
  Duration first;
  Duration longest;
  double spread = 0.25;  // the share of a pause that jitter may add to it

  /// `jitter` is in [0, 1). It keeps the many who failed together from trying again together.
  constexpr Duration after(int failures, double jitter = 0) const {
    const Duration pause = std::min(longest, first * (1 << std::clamp(failures - 1, 0, 20)));
    return pause + std::chrono::duration_cast<Duration>(pause * spread * jitter);
  }
};

/// Counts failures for a Backoff where a success proves little: a list that works may be followed by a watch that never
/// does. So the count starts again only after two minutes without a failure.
class FailureStreak {
 public:
  explicit FailureStreak(Backoff backoff) : backoff_(backoff) {}

  /// Counts a failure, and gives the pause before the next try. The server's Retry-After may lengthen it.
  Duration add(SteadyTime now, double jitter, std::optional<Duration> retry_after = std::nullopt) {
    failures_ = now - pause_end_ > forgotten_after ? 1 : failures_ + 1;
    const Duration plain = backoff_.after(failures_);
    const Duration at_random = backoff_.after(failures_, jitter) - plain;
    const Duration asked = std::min(retry_after.value_or(Duration{}), longest_retry_after);
    const Duration pause = std::max(plain, asked) + at_random;
    pause_end_ = now + pause;
    return pause;
  }

 private:
  static constexpr Duration forgotten_after = std::chrono::minutes(2);
  static constexpr Duration longest_retry_after = std::chrono::minutes(2);

  Backoff backoff_;
  int failures_ = 0;
  SteadyTime pause_end_;
};

}  // namespace gpufleet
