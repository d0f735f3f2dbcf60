#include "kube/http/curl_transport.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>
#include <random>
#include <thread>
#include <unordered_map>

#include "kube/http/connection_pool.hpp"

namespace gpufleet::kube {

/// The thread, its timers, and the hand-over of work from other threads.
class CurlTransport::Loop {
 public:
  Loop(Config config, TransportOptions options)
      : pool_(std::make_unique<ConnectionPool>(std::move(config), std::move(options))),
        wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (wakeup_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
    thread_ = std::thread([this] { run(); });
  }
  ~Loop() {
    stop();
    close(wakeup_);
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopped_ = true;
      wake();
    }
    if (running_here != this) std::call_once(joined_, [this] { thread_.join(); });
  }

  Handle submit(Request request, Data data, Done done) {
    auto exchange = std::make_unique<Exchange>();
    exchange->started = std::chrono::steady_clock::now();
    exchange->deadline = later(exchange->started, request.timeout);
    exchange->request = std::move(request);
    exchange->data = std::move(data);
    exchange->done = done ? std::move(done) : [](const Response&) {};
    const std::lock_guard lock(mutex_);
    exchange->handle = ++last_handle_;
    if (!stopped_) submitted_.push_back(std::move(exchange));
    wake();
    return last_handle_;
  }

  Handle after(Duration delay, std::function<void()> task) {
    const Instant due = later(std::chrono::steady_clock::now(), delay);
    const std::lock_guard lock(mutex_);
    const Handle handle = ++last_handle_;
    if (stopped_) return handle;
    const auto timer = timers_.emplace(std::pair(due, handle), std::move(task)).first;
    timer_due_.emplace(handle, due);
    if (timer == timers_.begin()) wake();
    return handle;
  }

  void cancel(Handle handle) {
    Timers::node_type dropped;  // outlives the lock, since a task's destructor may call us
    const std::lock_guard lock(mutex_);
    if (stopped_) return;
    if (const auto due = timer_due_.extract(handle)) {
      dropped = timers_.extract({due.mapped(), handle});
      return;
    }
    if (running_here == this) pool_->cancel(handle);
    cancelled_.push_back(handle);
    wake();
  }

  double jitter() {
    const std::lock_guard lock(mutex_);
    return std::uniform_real_distribution<>()(random_);
  }

 private:
  using Timers = std::map<std::pair<Instant, Handle>, std::function<void()>>;

  static Instant later(Instant now, Duration delay) {
    return now + std::clamp<Duration>(delay, Duration{}, std::chrono::years(100));
  }

  /// Needs the lock. Our own thread must be woken too: a callback may run just before the wait.
  void wake() {
    if (!std::exchange(woken_, true)) eventfd_write(wakeup_, 1);
  }

  void run() {
    running_here = this;
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (bool signalled = false;;) {
      if (eventfd_t count = 0; signalled) eventfd_read(wakeup_, &count);
      run_timers();
      const auto until = take_work(signalled);
      if (!until) break;
      signalled = pool_->run(*until, wakeup_);
    }
    // Nothing is added once stopped, so the callbacks can be dropped without the lock.
    pool_.reset();
    submitted_.clear();
    timers_.clear();
  }

  void run_timers() {
    const Instant now = std::chrono::steady_clock::now();
    for (;;) {
      Timers::node_type timer;
      {
        const std::lock_guard lock(mutex_);
        if (stopped_ || timers_.empty() || timers_.begin()->first.first > now) return;
        timer = timers_.extract(timers_.begin());
        timer_due_.erase(timer.key().second);
      }
      timer.mapped()();
    }
  }

  /// Returns when the next timer is due, or nothing once stopped.
  std::optional<Instant> take_work(bool signal_read) {
    const std::lock_guard lock(mutex_);
    if (stopped_) return std::nullopt;
    if (signal_read) woken_ = false;
    for (auto& exchange : submitted_) pool_->add(std::move(exchange));
    for (const Handle handle : cancelled_) pool_->cancel(handle);
    submitted_.clear();
    cancelled_.clear();
    return timers_.empty() ? Instant::max() : timers_.begin()->first.first;
  }

  static inline thread_local const Loop* running_here = nullptr;

  std::unique_ptr<ConnectionPool> pool_;
  const int wakeup_;
  std::mutex mutex_;
  bool stopped_ = false;
  bool woken_ = false;
  Handle last_handle_ = 0;
  std::vector<std::unique_ptr<Exchange>> submitted_;
  std::vector<Handle> cancelled_;
  Timers timers_;
  std::unordered_map<Handle, Instant> timer_due_;
  std::minstd_rand random_{std::random_device{}()};
  std::once_flag joined_;
  std::thread thread_;
};

CurlTransport::CurlTransport(Config config, TransportOptions options)
    : loop_(std::make_unique<Loop>(std::move(config), std::move(options))) {}

CurlTransport::~CurlTransport() {
  stop();
}

void CurlTransport::stop() {
  loop_->stop();
}

Transport::Handle CurlTransport::send(Request request, Done done) {
  return loop_->submit(std::move(request), nullptr, std::move(done));
}

Transport::Handle CurlTransport::stream(Request request, Data data, Done done) {
  return loop_->submit(std::move(request), std::move(data), std::move(done));
}

Transport::Handle CurlTransport::after(Duration delay, std::function<void()> task) {
  return loop_->after(delay, std::move(task));
}

void CurlTransport::cancel(Handle handle) {
  loop_->cancel(handle);
}

SteadyTime CurlTransport::steady_now() const {
  return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
}

WallTime CurlTransport::wall_now() const {
  return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
}

double CurlTransport::jitter() {
  return loop_->jitter();
}

}  // namespace gpufleet::kube
