#pragma once

#include <optional>

#include "base/time.hpp"

namespace gpufleet::kube {

/// How many requests the server is given at once. Like TCP's window, it falls by a factor under overload, and
/// grows by one each time that as many requests as the limit have been answered.
class ConcurrencyLimit {
 public:
  explicit ConcurrencyLimit(int most);

  int value() const { return static_cast<int>(limit_); }
  /// Changes with every fall. Requests that were sent before a fall say nothing about the new limit, so each outcome
  /// is reported with the epoch in which its request was sent.
  std::uint64_t epoch() const { return epoch_; }

  /// `latency` is given for writes only, since a read's depends on the size of its answer.
  void answered(std::uint64_t sent_in, std::optional<Duration> latency);
  void overloaded(std::uint64_t sent_in);
  /// An outage says nothing about capacity, so the limit returns quickly after it.
  void unreachable(std::uint64_t sent_in);

 private:
  bool latency_is_high(Duration latency);
  void fall_to(double limit);

  double most_;
  double limit_;
  double limit_before_outage_ = 0;
  std::uint64_t epoch_ = 0;
  std::optional<double> recent_ms_;
  double unloaded_ms_ = 0;
};

}  // namespace gpufleet::kube
