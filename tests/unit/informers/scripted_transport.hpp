#pragma once

#include <gmock/gmock.h>
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <sstream>
#include <utility>

#include "base/json.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::informers {

/// A transport whose server and clock are the test.
class ScriptedTransport final : public kube::Transport {
 public:
  Handle send(kube::Request request, Done done) override { return stream(std::move(request), {}, std::move(done)); }
  Handle stream(kube::Request request, Data data, Done done) override {
    sent.push_back(request);
    open_[++last_] = {std::move(request), std::move(data), std::move(done)};
    return last_;
  }
  Handle after(Duration delay, std::function<void()> task) override {
    timers_[{now_ + delay, ++last_}] = std::move(task);
    return last_;
  }
  void cancel(Handle handle) override {
    open_.erase(handle);
    std::erase_if(timers_, [&](const auto& timer) { return timer.first.second == handle; });
  }
  SteadyTime steady_now() const override { return now_; }
  WallTime wall_now() const override { return WallTime(now_.time_since_epoch()); }
  double jitter() override { return 0; }

  /// Lets time go by, running what falls due.
  void pass(Duration time = {}) {
    const SteadyTime end = now_ + time;
    while (!timers_.empty() && timers_.begin()->first.first <= end) {
      auto timer = timers_.extract(timers_.begin());
      now_ = timer.key().first;
      timer.mapped()();
    }
    now_ = end;
  }

  /// The unanswered requests whose path holds `part`, oldest first.
  std::vector<kube::Request> open(std::string_view part = {}) {
    pass();
    std::vector<kube::Request> found;
    for (const auto& [handle, exchange] : open_) {
      if (exchange.request.path.find(part) != std::string::npos) found.push_back(exchange.request);
    }
    return found;
  }

  /// These act on the oldest such request.
  void finish(std::string_view part, kube::Response response) {
    const auto exchange = open_.extract(oldest(part));
    const auto& sink = exchange.mapped().request.sink;
    if (sink && response.ok()) sink(std::exchange(response.body, {}));
    exchange.mapped().done(std::move(response));
    pass();
  }
  void answer(std::string_view part, const Json& body) { finish(part, {.status = 200, .body = body.dump()}); }
  void feed(std::string_view part, std::string_view chunk) {
    const Exchange& exchange = oldest(part)->second;
    const Data data =
        exchange.data ? exchange.data : exchange.request.sink;  // a copy, since the callback may cancel it
    data(chunk);
    pass();
  }

  bool idle() const { return open_.empty() && timers_.empty(); }

  std::vector<kube::Request> sent;

 private:
  struct Exchange {
    kube::Request request;
    Data data;
    Done done;
  };

  std::map<Handle, Exchange>::iterator oldest(std::string_view part) {
    pass();
    const auto found = std::find_if(open_.begin(), open_.end(), [&](const auto& entry) {
      return entry.second.request.path.find(part) != std::string::npos;
    });
    if (found == open_.end()) throw std::logic_error("no open request for " + std::string(part));
    return found;
  }

  std::map<Handle, Exchange> open_;
  std::map<std::pair<SteadyTime, Handle>, std::function<void()>> timers_;
  Handle last_ = 0;
  SteadyTime now_{std::chrono::hours(1)};
};

/// Takes the place of the default logger while it lives.
class CapturedLog {
 public:
  CapturedLog() : before_(spdlog::default_logger()) {
    spdlog::set_default_logger(
        std::make_shared<spdlog::logger>("test", std::make_shared<spdlog::sinks::ostream_sink_st>(text_)));
  }
  ~CapturedLog() { spdlog::set_default_logger(before_); }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;

  int count(std::string_view part) const {
    const std::string text = text_.str();
    int found = 0;
    for (auto next = text.find(part); next != std::string::npos; next = text.find(part, next + 1)) ++found;
    return found;
  }

 private:
  std::ostringstream text_;
  std::shared_ptr<spdlog::logger> before_;
};

}  // namespace gpufleet::informers
