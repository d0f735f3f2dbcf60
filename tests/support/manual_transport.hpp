#pragma once

#include <deque>

#include "kube/http/transport.hpp"

namespace gpufleet::support {

/// A transport whose clock moves, and whose requests are answered, only when the test says so.
class ManualTransport final : public kube::Transport {
 public:
  struct Call {
    Handle handle = 0;
    kube::Request request;
    Data data;
    Done done;
  };

  /// Unanswered requests, oldest first.
  std::deque<Call> calls;
  /// If set, it is shown each request as it is sent. A response that it returns arrives after `latency`.
  std::function<std::optional<kube::Response>(const kube::Request&)> server;
  Duration latency{};

  Handle send(kube::Request request, Done done) override {
    return stream(std::move(request), nullptr, std::move(done));
  }

  Handle stream(kube::Request request, Data data, Done done) override {
    const auto response = server ? server(request) : std::nullopt;
    const bool in_time = response && latency < request.timeout;
    const Handle handle = after(in_time ? latency : request.timeout, nullptr);
    timers_[handle].task = [this, handle, outcome = in_time ? *response : kube::Response{.error = "timed out"}] {
      complete(handle, outcome);
    };
    calls.push_back({handle, std::move(request), std::move(data), std::move(done)});
    return handle;
  }

  Handle after(Duration delay, std::function<void()> task) override {
    timers_[++last_handle_] = {now_ + delay, std::move(task)};
    return last_handle_;
  }

  void cancel(Handle handle) override {
    timers_.erase(handle);
    std::erase_if(calls, [&](const Call& call) { return call.handle == handle; });
  }

  SteadyTime steady_now() const override { return now_; }
  WallTime wall_now() const override { return WallTime(std::chrono::seconds(1'800'000'000) + now_.time_since_epoch()); }
  double jitter() override { return 0; }

  /// Answers the oldest request.
  void answer(kube::Response response) { complete(calls.at(0).handle, std::move(response)); }

  /// Runs what falls due on the way.
  void advance(Duration span = {}) {
    const SteadyTime end = now_ + span;
    for (;;) {
      const auto next = std::min_element(timers_.begin(), timers_.end(),
                                         [](const auto& a, const auto& b) { return a.second.due < b.second.due; });
      if (next == timers_.end() || next->second.due > end) break;
      now_ = std::max(now_, next->second.due);
      timers_.extract(next).mapped().task();
    }
    now_ = end;
  }

  /// Time passes and nothing runs, as in a stopped process.
  void freeze_for(Duration span) { now_ += span; }

 private:
  struct Timer {
    SteadyTime due;
    std::function<void()> task;
  };

  void complete(Handle handle, kube::Response response) {
    const Done done =
        std::find_if(calls.begin(), calls.end(), [&](const Call& call) { return call.handle == handle; })->done;
    cancel(handle);
    done(std::move(response));
  }

  SteadyTime now_;
  Handle last_handle_ = 0;
  std::map<Handle, Timer> timers_;
};

}  // namespace gpufleet::support
