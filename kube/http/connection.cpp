#include "kube/http/connection.hpp"

#include <algorithm>

namespace gpufleet::kube {
namespace {

/// libcurl visits every stream of a connection whenever one byte arrives, so a few connections with a few streams
/// each cost less than one with many.
constexpr std::size_t streams_per_connection = 8;

}  // namespace

Connection::Connection(const Exchange& first)
    : multi_(curl_multi_init()), for_streams_(first.data), exclusive_(first.request.busy) {
  curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
  curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, on_timer);
  curl_multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, static_cast<long>(streams_per_connection));
}

Connection::~Connection() {
  while (!exchanges_.empty()) remove(*exchanges_.back());
  curl_multi_cleanup(multi_);
}

bool Connection::accepts(const Exchange& exchange) const {
  return !retired_ && for_streams_ == static_cast<bool>(exchange.data) && exclusive_ == exchange.request.busy &&
         exchanges_.size() < (exclusive_ ? 1 : streams_per_connection);
}

void Connection::add(Exchange& exchange) {
  if (exchanges_.empty()) silent_since_ = std::chrono::steady_clock::now();
  exchange.connection = this;
  exchanges_.push_back(&exchange);
  curl_multi_add_handle(multi_, exchange.easy.get());
}

void Connection::remove(Exchange& exchange) {
  curl_multi_remove_handle(multi_, exchange.easy.get());
  std::erase(exchanges_, &exchange);
  exchange.connection = nullptr;
  undrained_ = !exchanges_.empty();
}

void Connection::act(curl_socket_t socket, int readiness) {
  int running = 0;
  curl_multi_socket_action(multi_, socket, readiness, &running);
}

void Connection::run(const pollfd* polled, std::size_t count) {
  for (const pollfd* socket = polled; socket != polled + count; ++socket) {
    int readiness = 0;
    if ((socket->revents & (POLLIN | POLLHUP | POLLERR)) != 0) readiness |= CURL_CSELECT_IN;
    if ((socket->revents & POLLOUT) != 0) readiness |= CURL_CSELECT_OUT;
    // libcurl 7.88 can leave frames in its own buffers, where poll does not see them. So it is made to read again
    // until a round delivers nothing.
    if (undrained_ && multiplexed_ && (socket->events & POLLIN) != 0) readiness |= CURL_CSELECT_IN;
    if (readiness == 0) continue;
    act(socket->fd, readiness);
    // Reading again here, rather than in the next round, saves a call of poll.
    if (multiplexed_ && std::exchange(heard_, false)) {
      silent_since_ = std::chrono::steady_clock::now();
      act(socket->fd, CURL_CSELECT_IN);
    }
  }
  if (timer_ != Instant::max() && timer_ <= std::chrono::steady_clock::now()) {
    timer_ = Instant::max();
    act(CURL_SOCKET_TIMEOUT, 0);
    // libcurl does not repeat a timeout that it has told us already.
    long milliseconds = -1;
    curl_multi_timeout(multi_, &milliseconds);
    on_timer(multi_, milliseconds, this);
  }
  undrained_ = std::exchange(heard_, false);
  if (undrained_) silent_since_ = std::chrono::steady_clock::now();
}

Exchange* Connection::next_ended(CURLcode& code) {
  int left = 0;
  const CURLMsg* message = curl_multi_info_read(multi_, &left);
  if (message == nullptr) return nullptr;
  code = message->data.result;
  void* exchange = nullptr;
  curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &exchange);
  return static_cast<Exchange*>(exchange);
}

int Connection::on_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* self, void* /*unused*/) noexcept {
  auto& sockets = static_cast<Connection*>(self)->sockets_;
  std::erase_if(sockets, [&](const pollfd& known) { return known.fd == socket; });
  if (what == CURL_POLL_REMOVE) return 0;
  const int readiness = ((what & CURL_POLL_IN) != 0 ? POLLIN : 0) | ((what & CURL_POLL_OUT) != 0 ? POLLOUT : 0);
  sockets.push_back({socket, static_cast<short>(readiness), 0});
  return 0;
}

int Connection::on_timer(CURLM* /*multi*/, long milliseconds, void* self) noexcept {
  static_cast<Connection*>(self)->timer_ =
      milliseconds < 0 ? Instant::max() : std::chrono::steady_clock::now() + Duration(milliseconds);
  return 0;
}

}  // namespace gpufleet::kube
