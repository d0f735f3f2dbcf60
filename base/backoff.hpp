#pragma once

#include <algorithm>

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

}  // namespace gpufleet
