#pragma once

// An actor is a plain class with one `on` method for each message of its interface. This file does the CAF part.

#include <caf/all.hpp>

#include "actors/context.hpp"
#include "kube/api/callbacks.hpp"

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
  explicit Self(caf::scheduled_actor* actor) : actor_(actor), mailbox_(std::make_shared<Mailbox>(handle())) {}

  Actor handle() const { return caf::actor_cast<Actor>(actor_->ctrl()); }
  /// Runs work inside the actor, or not at all if that has exited.
  const kube::ExecutorPtr& executor() const { return mailbox_; }
  void quit() const { actor_->quit(); }

 private:
  struct Mailbox final : kube::Executor {
    explicit Mailbox(Actor of) : owner(std::move(of)) {}
    void post(std::function<void()> work) const override { tell(owner, Resume{std::move(work)}); }
    Actor owner;
  };

  caf::scheduled_actor* actor_;
  kube::ExecutorPtr mailbox_;
};

/// Runs its work once the messages now in the actor's mailbox are done, however often it is asked for until then.
class Coalescer {
 public:
  Coalescer(kube::ExecutorPtr executor, std::function<void()> work)
      : executor_(std::move(executor)), work_(std::move(work)) {}

  void request() {
    if (std::exchange(requested_, true)) return;
    executor_->post([this] {
      requested_ = false;
      work_();
    });
  }

 private:
  kube::ExecutorPtr executor_;
  std::function<void()> work_;
  bool requested_ = false;
};

template <class Logic, class Actor>
class Shell;

template <class Logic, class... Messages>
class Shell<Logic, caf::typed_actor<caf::typed_mpi<caf::detail::type_list<Messages>, caf::output_tuple<void>>...>> final
    : public Accepts<Messages...>::base {
 public:
  using Actor = Accepts<Messages...>;

  template <class... Arguments>
  Shell(caf::actor_config& config, OnFault on_fault, const ContextPtr& context, const Arguments&... arguments)
      : Actor::base(config), on_fault_(on_fault), shared_(context) {
    logic_.emplace(Self<Actor>(this), context, arguments...);
  }

  typename Actor::behavior_type make_behavior() override {
    return {[this](Messages& message) { receive(message); }...};
  }
  // The logic holds a handle of its own actor, which would otherwise never be freed.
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
      shared_->internal_error(fault.what(), on_fault_);
    }
  }

  OnFault on_fault_;
  ContextPtr shared_;
  std::optional<Logic> logic_;
};

/// Starts `Logic(Self<Actor>, context, arguments...)`. Its constructor must send nothing to itself.
template <class Logic, class Actor, class... Arguments>
Actor spawn_shell(OnFault on_fault, const ContextPtr& context, const Arguments&... arguments) {
  return context->system.spawn<Shell<Logic, Actor>>(on_fault, context, arguments...);
}

}  // namespace gpufleet::actors
