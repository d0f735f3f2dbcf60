#pragma once

// An actor is a plain class with one `on` method for each message of its interface. This file does the CAF part.

#include <spdlog/spdlog.h>

#include <caf/all.hpp>

#include "actors/context.hpp"

namespace gpufleet::actors {

template <class Actor, class Message>
void tell(const Actor& actor, Message message) {
  caf::anon_send(actor, std::move(message));
}

template <class Actor>
void dismiss(const Actor& actor) {
  caf::anon_send_exit(actor, caf::exit_reason::user_shutdown);
}

/// An actor's hold on itself.
template <class Actor>
class Self {
 public:
  explicit Self(caf::scheduled_actor* actor) : actor_(actor) {}

  Actor handle() const { return caf::actor_cast<Actor>(actor_->ctrl()); }
  void quit() const { actor_->quit(); }

  /// Wraps `work` so that any thread may call it and it runs inside the actor, or not at all if that has exited.
  /// So `work` may capture the actor's `this`.
  template <class Work>
  auto later(Work work) const {
    return [actor = handle(), work = std::move(work)](auto... arguments) {
      tell(actor, Resume{[work, ... values = std::move(arguments)]() mutable { work(std::move(values)...); }});
    };
  }

 private:
  caf::scheduled_actor* actor_;
};

/// One pending wake-up of an actor. Setting it again replaces the last.
class Alarm {
 public:
  explicit Alarm(kube::Transport& transport) : transport_(transport) {}
  ~Alarm() { clear(); }
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  template <class Actor, class Work>
  void set(const Self<Actor>& self, Duration delay, Work work) {
    clear();
    // A timer that has fired cannot be cancelled, so its message checks that this setting still stands.
    setting_ = std::make_shared<bool>();
    timer_ = transport_.after(std::max(delay, Duration{}), self.later([this, work, setting = std::weak_ptr(setting_)] {
      if (setting.expired()) return;
      timer_ = 0;
      work();
    }));
  }
  void clear() {
    setting_.reset();
    if (is_set()) transport_.cancel(std::exchange(timer_, 0));
  }
  bool is_set() const { return timer_ != 0; }

 private:
  kube::Transport& transport_;
  kube::Transport::Handle timer_ = 0;
  std::shared_ptr<bool> setting_;
};

/// Runs work once the messages now in the actor's mailbox are done, however often it is asked for until then.
class Flush {
 public:
  template <class Actor, class Work>
  void request(const Self<Actor>& self, Work work) {
    if (std::exchange(requested_, true)) return;
    self.later([this, work] {
      requested_ = false;
      work();
    })();
  }

 private:
  bool requested_ = false;
};

/// Doubles from half a second to `longest`, with jitter.
inline Duration back_off(kube::Transport& transport, int failures, Duration longest = std::chrono::seconds(30)) {
  const Duration plain = std::min(longest, Duration(500) * (1 << std::clamp(failures - 1, 0, 16)));
  return plain + std::chrono::duration_cast<Duration>(plain * transport.jitter() / 4);
}

/// What an exception in a handler does.
enum class OnFault {
  carry_on,  // it is logged, and the actor keeps its state and any slot: one bad object harms no other
  exit,      // the state of a singleton may be half changed, so the process ends and the next leader lists afresh
};

template <class Logic, class Actor>
class Shell;

template <class Logic, class... Messages>
class Shell<Logic, caf::typed_actor<caf::typed_mpi<caf::detail::type_list<Messages>, caf::output_tuple<void>>...>> final
    : public Accepts<Messages...>::base {
 public:
  using Actor = Accepts<Messages...>;

  template <class... Arguments>
  Shell(caf::actor_config& config, OnFault on_fault, const Arguments&... arguments)
      : Actor::base(config), on_fault_(on_fault) {
    logic_.emplace(Self<Actor>(this), arguments...);
  }

  typename Actor::behavior_type make_behavior() override {
    return {[this](Messages& message) { receive(message); }...};
  }
  void on_exit() override { logic_.reset(); }

 private:
  template <class Message>
  void receive(Message& message) {
    try {
      if constexpr (std::is_same_v<Message, Resume>) {
        message.work();
      } else {
        logic_->on(std::move(message));
      }
    } catch (const std::exception& fault) {
      spdlog::critical("internal error in an actor: {}", fault.what());
      if (on_fault_ == OnFault::exit) std::abort();
    }
  }

  OnFault on_fault_;
  std::optional<Logic> logic_;
};

/// Starts `Logic(Self<Actor>, arguments...)`. Its constructor must not use its Self yet.
template <class Logic, class Actor, class... Arguments>
Actor spawn_shell(caf::actor_system& system, OnFault on_fault, const Arguments&... arguments) {
  return system.spawn<Shell<Logic, Actor>>(on_fault, arguments...);
}

}  // namespace gpufleet::actors
