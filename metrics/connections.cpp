#include "metrics/connections.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <vector>

namespace gpufleet::metrics {
namespace {

/// Two servers with so many still leave half of the usual 1,024 descriptors.
constexpr std::size_t most_clients = 256;
/// Few enough that a client which has just connected is heard before newer ones push it out.
constexpr int accepts_in_a_round = 16;
constexpr std::size_t largest_request_head = 16384;
constexpr std::size_t most_unsent_bytes = std::size_t{16} << 20U;
constexpr std::chrono::seconds client_patience{10};

bool would_block() {
  return errno == EAGAIN || errno == EINTR;
}

}  // namespace

Connections::Connections(int listener, Answer answer) : listener_(listener), answer_(std::move(answer)) {
  fcntl(listener_, F_SETFL, fcntl(listener_, F_GETFL) | O_NONBLOCK);
  thread_ = std::thread([this] { run(); });
}

Connections::~Connections() {
  shutdown(listener_, SHUT_RDWR);  // which wakes the thread
  thread_.join();
}

void Connections::run() {
  std::vector<pollfd> waits;
  while (true) {
    waits.clear();
    for (const Client& client : clients_)
      waits.push_back({client.socket.get(), static_cast<short>(client.unsent.empty() ? POLLIN : POLLOUT), 0});
    waits.push_back({listener_, POLLIN, 0});
    poll(waits.data(), waits.size(), clients_.empty() ? -1 : 1000);
    for (std::size_t index = 0; index < clients_.size(); ++index) {
      if (waits[index].revents != 0) serve(clients_[index]);
    }
    if (waits.back().revents != 0 && !accept_some()) return;
    drop_excess();
  }
}

bool Connections::accept_some() {
  for (int count = 0; count < accepts_in_a_round; ++count) {
    Descriptor accepted(accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (accepted.get() >= 0) {
      clients_.push_back({std::move(accepted), std::chrono::steady_clock::now() + client_patience, {}, {}});
      continue;
    }
    if (errno == EINVAL) return false;
    if (would_block() || errno == ECONNABORTED) break;
    // Out of descriptors or memory. The listener stays readable, so with nothing to free this must not spin.
    clients_.empty() ? std::this_thread::sleep_for(std::chrono::milliseconds(50)) : clients_.pop_front();
    break;
  }
  return true;
}

void Connections::serve(Client& client) {
  if (client.unsent.empty()) {
    std::array<char, 4096> buffer{};
    const ssize_t size = recv(client.socket.get(), buffer.data(), buffer.size(), 0);
    if (size < 0 && would_block()) return;
    if (size <= 0 || client.received.size() + size > largest_request_head) return client.socket.close();
    client.received.append(buffer.data(), size);
    if (client.received.find("\r\n\r\n") == std::string::npos) return;
    client.unsent = answer_(client.received);
  }
  const ssize_t sent = send(client.socket.get(), client.unsent.data(), client.unsent.size(), MSG_NOSIGNAL);
  if (sent < 0 && would_block()) return;
  client.unsent.erase(0, sent < 0 ? std::string::npos : sent);
  if (client.unsent.empty()) client.socket.close();
}

void Connections::drop_excess() {
  const auto now = std::chrono::steady_clock::now();
  std::size_t open = 0;
  std::size_t unsent = 0;
  for (auto client = clients_.rbegin(); client != clients_.rend(); ++client) {
    if (client->socket.get() < 0) continue;
    const bool hoards = !client->unsent.empty() && unsent > most_unsent_bytes;
    if (++open > most_clients || hoards || now > client->deadline) client->socket.close();
    unsent += client->unsent.size();
  }
  std::erase_if(clients_, [](const Client& client) { return client.socket.get() < 0; });
}

}  // namespace gpufleet::metrics
