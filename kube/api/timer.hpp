#pragma once

#include <utility>

#include "kube/api/callbacks.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::kube {

/// One pending wake-up. Setting it again replaces the last.
class Timer {
 public:
  Timer(Transport& transport, ExecutorPtr executor, std::function<void()> ring)
      : transport_(transport), callbacks_(std::move(executor)), ring_(std::move(ring)) {}
  ~Timer() { set(std::nullopt); }
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  /// With no time, it is cleared.
  void set(std::optional<SteadyTime> time) {
    if (time == due_) return;
    // The transport's timer may have fired already, with its call still on the way.
    callbacks_.drop();
    if (due_) transport_.cancel(handle_);
    due_ = time;
    if (!time) return;
    handle_ = transport_.after(std::max(*time - transport_.steady_now(), Duration{}), callbacks_.wrap([this] {
      due_.reset();
      ring_();
    }));
  }
  void set_in(Duration delay) { set(transport_.steady_now() + delay); }
  bool is_set() const { return due_.has_value(); }

 private:
  Transport& transport_;
  Callbacks callbacks_;
  std::function<void()> ring_;
  std::optional<SteadyTime> due_;
  Transport::Handle handle_ = 0;
};

}  // namespace gpufleet::kube
