#pragma once

#include <functional>
#include <memory>

namespace gpufleet::kube {

/// Runs work later, where its owner's state may be touched. For an actor that is its mailbox. Any thread may call.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void post(std::function<void()> work) const = 0;
};
using ExecutorPtr = std::shared_ptr<const Executor>;

/// Brings calls from other threads back to their owner, for as long as this lives.
class Callbacks {
 public:
  explicit Callbacks(ExecutorPtr executor) : executor_(std::move(executor)) {}
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;

  /// Any thread may call the result. `work` then runs on the executor unless it has been dropped, so it may capture
  /// its owner's `this`.
  template <class Work>
  auto wrap(Work work) {
    if (!alive_) alive_ = std::make_shared<bool>();
    return [executor = executor_, alive = std::weak_ptr(alive_), work = std::move(work)](auto... arguments) {
      executor->post([alive, work, ... values = std::move(arguments)]() mutable {
        if (!alive.expired()) work(std::move(values)...);
      });
    };
  }

  /// Nothing that was wrapped so far runs any more.
  void drop() { alive_.reset(); }

 private:
  ExecutorPtr executor_;
  std::shared_ptr<bool> alive_;
};

}  // namespace gpufleet::kube
