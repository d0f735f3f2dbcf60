#include "kube/api/concurrency_limit.hpp"

#include <algorithm>

namespace gpufleet::kube {
namespace {

constexpr double harmless_latency_ms = 250;
constexpr double tolerated_slowdown = 3;
/// A server that is slow with so few requests is not slow because of us.
constexpr double least_limit_for_latency = 4;

}  // namespace

ConcurrencyLimit::ConcurrencyLimit(int most) : most_(std::max(most, 1)), limit_(most_) {}

bool ConcurrencyLimit::latency_is_high(Duration latency) {
  const auto sample = static_cast<double>(latency.count());
  const bool first = !recent_ms_;
  const double recent = first ? sample : *recent_ms_ + (sample - *recent_ms_) / 8;
  recent_ms_ = recent;
  unloaded_ms_ = first || limit_ <= least_limit_for_latency ? recent : std::min(unloaded_ms_, recent);
  return std::min(sample, recent) > std::max(harmless_latency_ms, tolerated_slowdown * unloaded_ms_);
}

void ConcurrencyLimit::fall_to(double limit) {
  limit_ = std::clamp(limit, 1.0, most_);
  ++epoch_;
}

void ConcurrencyLimit::answered(std::uint64_t sent_in, std::optional<Duration> latency) {
  if (sent_in != epoch_) return;
  if (latency && latency_is_high(*latency)) {
    limit_before_outage_ = 0;
    fall_to(std::max(limit_ * 0.75, least_limit_for_latency));
  } else {
    limit_ = std::min(most_, limit_ + (limit_ < limit_before_outage_ ? 1 : 1 / limit_));
  }
}

void ConcurrencyLimit::overloaded(std::uint64_t sent_in) {
  if (sent_in != epoch_) return;
  limit_before_outage_ = 0;
  fall_to(limit_ / 2);
}

void ConcurrencyLimit::unreachable(std::uint64_t sent_in) {
  if (sent_in != epoch_) return;
  limit_before_outage_ = std::max(limit_before_outage_, limit_);
  fall_to(limit_ / 2);
}

}  // namespace gpufleet::kube
