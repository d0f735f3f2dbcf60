#include "kube/http/connection_pool.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kube/http/proxy.hpp"

namespace gpufleet::kube {
namespace {

/// Shorter than the time after which load balancers and NAT gateways silently drop an idle connection.
constexpr std::chrono::seconds max_connection_idle{50};

SteadyTime pool_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
}

bool is_ping(const Exchange* exchange) {
  return !exchange->done;
}

}  // namespace

ConnectionPool::ConnectionPool(Config config, TransportOptions options)
    : endpoint_{std::move(config), {}, {}}, options_(std::move(options)) {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (initialised != CURLE_OK) unusable_ = fmt::format("cannot start libcurl: {}", curl_easy_strerror(initialised));
  if (!endpoint_.config.credentials) endpoint_.config.credentials = std::make_shared<Credentials>(CredentialSources{});
  if (const auto url = parse_server_url(endpoint_.config.server)) {
    endpoint_.url = *url;
    endpoint_.proxy = proxy_for(*url, endpoint_.config.proxy_url);
  } else {
    unusable_ = "the API server's address " + url.error().message();
  }
}

void ConnectionPool::add(std::unique_ptr<Exchange> exchange) {
  exchanges_.push_back(std::move(exchange));
}

void ConnectionPool::cancel(Transport::Handle handle) {
  for (const auto& exchange : exchanges_) {
    if (exchange->handle == handle && exchange->done) exchange->cancelled = true;
  }
}

void ConnectionPool::start(Exchange& exchange) {
  const auto identity = endpoint_.config.credentials->current(pool_now());
  if (!identity || !unusable_.empty()) {
    exchange.fail(identity ? unusable_ : identity.error().message());
    exchange.response.misconfigured = true;
    finish(exchange);
    return;
  }
  exchange.identity = *identity;
  exchange.prepare(endpoint_);
  auto chosen = std::find_if(connections_.begin(), connections_.end(),
                             [&](const auto& connection) { return connection->accepts(exchange); });
  if (chosen == connections_.end()) {
    chosen = connections_.insert(chosen, std::make_unique<Connection>(exchange));
  }
  (*chosen)->add(exchange);
}

bool ConnectionPool::has_new_identity(const Exchange& refused) const {
  endpoint_.config.credentials->refused(refused.identity, pool_now());
  const auto identity = endpoint_.config.credentials->current(pool_now());
  return identity && *identity != refused.identity;
}

void ConnectionPool::ended(Exchange& exchange, CURLcode code) {
  if (code != CURLE_OK) {
    exchange.fail(code, endpoint_);
    exchange.connection->retire();
  }
  const bool refused = exchange.response.status == 401 || (exchange.response.misconfigured && !exchange.sent);
  if (refused && !is_ping(&exchange) && !std::exchange(exchange.repeated, true) && has_new_identity(exchange)) {
    exchange.connection->remove(exchange);  // the next round starts it again
    return;
  }
  finish(exchange);
}

void ConnectionPool::finish(Exchange& exchange) {
  if (exchange.connection != nullptr) exchange.connection->remove(exchange);
  const auto place =
      std::find_if(exchanges_.begin(), exchanges_.end(), [&](const auto& held) { return held.get() == &exchange; });
  const std::unique_ptr<Exchange> owned = std::move(*place);
  exchanges_.erase(place);
  if (exchange.cancelled || is_ping(&exchange)) return;
  if (options_.observe && !exchange.data) {
    const auto latency = std::chrono::steady_clock::now() - exchange.started;
    options_.observe(exchange.request.method, exchange.response.status,
                     std::chrono::duration_cast<std::chrono::microseconds>(latency));
  }
  exchange.done(std::move(exchange.response));
}

/// Retires every connection, not just the silent one. All take the same route, and finding each dead in turn would
/// cost a timeout apiece.
void ConnectionPool::stalled(const Connection& connection) {
  if (connection.retired()) return;
  for (const auto& suspect : connections_) suspect->retire();
}

void ConnectionPool::enforce_deadlines() {
  const Instant now = std::chrono::steady_clock::now();
  for (std::size_t index = 0; index < exchanges_.size();) {
    Exchange& exchange = *exchanges_[index];
    if (!exchange.cancelled && now < exchange.deadline) {
      ++index;
      continue;
    }
    if (!exchange.cancelled && exchange.connection != nullptr) stalled(*exchange.connection);
    exchange.fail(fmt::format("no answer from the API server at {} in {}", endpoint_.url.text(),
                              format_duration(exchange.request.timeout)));
    finish(exchange);
  }
}

Instant ConnectionPool::health_due(const Connection& connection) const {
  const auto& carried = connection.exchanges();
  if (carried.empty()) return connection.retired() ? Instant{} : connection.silent_since() + max_connection_idle;
  const auto ping = std::find_if(carried.begin(), carried.end(), is_ping);
  if (ping != carried.end()) return std::max((*ping)->started, connection.silent_since()) + options_.patience;
  return connection.multiplexed() ? connection.silent_since() + options_.patience : Instant::max();
}

/// libcurl's multi interface cannot send an HTTP/2 PING. `OPTIONS *` does the same job: Go's HTTP server answers it
/// before authentication, flow control and the audit log.
void ConnectionPool::check_health(Connection& connection, Instant now) {
  const auto& carried = connection.exchanges();
  if (carried.empty() || now < health_due(connection)) return;
  if (std::none_of(carried.begin(), carried.end(), is_ping)) {
    auto ping = std::make_unique<Exchange>();
    ping->request = {.method = "OPTIONS", .path = "*"};
    ping->started = now;
    ping->deadline = Instant::max();
    ping->identity = carried.front()->identity;  // with other certificates it would get another socket
    ping->prepare(endpoint_);
    connection.add(*ping);
    add(std::move(ping));
    return;
  }
  stalled(connection);
  while (!carried.empty()) {
    carried.front()->fail(fmt::format("the connection to the API server at {} went silent", endpoint_.url.text()));
    finish(*carried.front());
  }
}

Instant ConnectionPool::next_due() const {
  Instant due = Instant::max();
  for (const auto& connection : connections_) due = std::min({due, connection->due(), health_due(*connection)});
  for (const auto& exchange : exchanges_) {
    due = std::min(due, exchange->cancelled || exchange->connection == nullptr ? Instant{} : exchange->deadline);
  }
  return due;
}

bool ConnectionPool::run(Instant until, int wakeup) {
  enforce_deadlines();
  for (std::size_t index = 0; index < exchanges_.size();) {
    const std::size_t before = exchanges_.size();
    if (Exchange& exchange = *exchanges_[index]; exchange.connection == nullptr) start(exchange);
    if (exchanges_.size() == before) ++index;
  }

  polled_.assign(1, {wakeup, POLLIN, 0});
  socket_counts_.clear();
  for (const auto& connection : connections_) {
    polled_.insert(polled_.end(), connection->sockets().begin(), connection->sockets().end());
    socket_counts_.push_back(connection->sockets().size());
  }
  const auto wait = std::chrono::ceil<Duration>(std::min(until, next_due()) - std::chrono::steady_clock::now());
  poll(polled_.data(), polled_.size(), static_cast<int>(std::clamp<Duration::rep>(wait.count(), 0, 3'600'000)));

  const pollfd* results = polled_.data() + 1;
  for (std::size_t index = 0; index < connections_.size(); results += socket_counts_[index++]) {
    Connection& connection = *connections_[index];
    connection.run(results, socket_counts_[index]);
    CURLcode code = CURLE_OK;
    while (Exchange* exchange = connection.next_ended(code)) ended(*exchange, code);
  }
  const Instant now = std::chrono::steady_clock::now();
  for (const auto& connection : connections_) check_health(*connection, now);
  std::erase_if(connections_, [&](const auto& connection) {
    return connection->exchanges().empty() && now >= health_due(*connection);
  });
  return polled_[0].revents != 0;
}

}  // namespace gpufleet::kube
