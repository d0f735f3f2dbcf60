#include "cli/shutdown_waiter.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <system_error>

namespace gpufleet::cli {

ShutdownWaiter::ShutdownWaiter() {
  sigemptyset(&stop_signals_);
  sigaddset(&stop_signals_, SIGTERM);
  sigaddset(&stop_signals_, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals_, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // a log collector that goes away must not take the controller with it
  signals_ = signalfd(-1, &stop_signals_, SFD_CLOEXEC | SFD_NONBLOCK);
  wakeups_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (signals_ < 0 || wakeups_ < 0) throw std::system_error(errno, std::generic_category(), "cannot wait for signals");
}

ShutdownWaiter::~ShutdownWaiter() {
  close(signals_);
  close(wakeups_);
}

void ShutdownWaiter::wake() const {
  eventfd_write(wakeups_, 1);
}

bool ShutdownWaiter::wait(Duration longest) {
  if (stopping_) return false;
  std::array<pollfd, 2> sources{{{signals_, POLLIN, 0}, {wakeups_, POLLIN, 0}}};
  if (poll(sources.data(), sources.size(), static_cast<int>(std::max(longest, Duration{}).count())) <= 0) return true;
  eventfd_t count = 0;
  eventfd_read(wakeups_, &count);
  signalfd_siginfo received{};
  while (read(signals_, &received, sizeof received) > 0) stopping_ = true;
  if (stopping_) pthread_sigmask(SIG_UNBLOCK, &stop_signals_, nullptr);
  return !stopping_;
}

}  // namespace gpufleet::cli
