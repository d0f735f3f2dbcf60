#pragma once

#include <algorithm>
#include <mutex>

#include "base/time.hpp"

namespace gpufleet::kube {

/// One replica's writes that the server may yet apply. The next leader's first list would miss them, so the lead
/// must not pass on while there are any. Any thread may call.
class OpenWrites {
 public:
  using Id = std::uint64_t;

  Id open(SteadyTime now, SteadyTime deadline) {
    const std::lock_guard lock(mutex_);
    std::erase_if(deadlines_, [&](const auto& write) { return write.second <= now; });
    deadlines_.emplace(++last_, deadline);
    return last_;
  }

  void shorten(Id id, SteadyTime deadline) {
    const std::lock_guard lock(mutex_);
    if (const auto write = deadlines_.find(id); write != deadlines_.end()) write->second = deadline;
  }

  /// For a write whose outcome is now certain. Any other stays open until its deadline.
  void settle(Id id) {
    const std::lock_guard lock(mutex_);
    deadlines_.erase(id);
  }

  bool any(SteadyTime now) const {
    const std::lock_guard lock(mutex_);
    return std::any_of(deadlines_.begin(), deadlines_.end(), [&](const auto& write) { return write.second > now; });
  }

 private:
  mutable std::mutex mutex_;
  Id last_ = 0;
  std::map<Id, SteadyTime> deadlines_;
};

}  // namespace gpufleet::kube
