#include "cli/doorbell.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <system_error>

namespace gpufleet::cli {

Doorbell::Doorbell() {
  sigemptyset(&stop_signals_);
  sigaddset(&stop_signals_, SIGTERM);
  sigaddset(&stop_signals_, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals_, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // a log collector that goes away must not take the controller with it
  signals_ = signalfd(-1, &stop_signals_, SFD_CLOEXEC | SFD_NONBLOCK);
  rings_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (signals_ < 0 || rings_ < 0) throw std::system_error(errno, std::generic_category(), "cannot wait for signals");
}

Doorbell::~Doorbell() {
  close(signals_);
  close(rings_);
}

void Doorbell::ring() const {
  eventfd_write(rings_, 1);
}

bool Doorbell::wait(Duration longest) {
  if (stopping_) return false;
  std::array<pollfd, 2> sources{{{signals_, POLLIN, 0}, {rings_, POLLIN, 0}}};
  if (poll(sources.data(), sources.size(), static_cast<int>(std::max(longest, Duration{}).count())) <= 0) return true;
  eventfd_t count = 0;
  eventfd_read(rings_, &count);
  signalfd_siginfo received{};
  while (read(signals_, &received, sizeof received) > 0) stopping_ = true;
  if (stopping_) pthread_sigmask(SIG_UNBLOCK, &stop_signals_, nullptr);
  return !stopping_;
}

}  // namespace gpufleet::cli
