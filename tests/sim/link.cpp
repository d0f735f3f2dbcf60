#include "tests/sim/link.hpp"

#include <algorithm>

namespace gpufleet::sim {

using namespace std::chrono_literals;

Weather Weather::draw(Random& random) {
  Weather weather;
  const double scale = random.pick<double>({0.01, 0.03, 0.1});
  for (double* rate : {&weather.slow, &weather.conflict, &weather.throttled, &weather.server_error, &weather.refused,
                       &weather.lost, &weather.answer_lost, &weather.applied_late, &weather.repeated, &weather.split,
                       &weather.broken, &weather.expired}) {
    if (random.chance(0.3)) *rate = scale;
  }
  if (random.chance(0.6)) weather.delayed = 3 * scale;
  return weather;
}

Link::Link(Run& run, Store& store, ApiServer& server, const Weather& weather, std::string identity)
    : run_(run), store_(store), server_(server), weather_(weather), identity_(std::move(identity)) {
  store.observers.emplace_back([this](const Version& change) {
    for (auto& entry : watches_) {
      if (entry.second.exchange->query.table == change.table) wake(entry.second);
    }
  });
}

// Requests and timers.

Link::ExchangePtr Link::open(kube::Request request, Call call) {
  const Handle handle = ++handles_;
  if (closed_) return nullptr;
  busy_ += call.busy ? 1 : 0;
  calls_.emplace(handle, std::move(call));
  Query query(store_, request);
  const Caller caller{identity_, horizon_, request.method != "GET" && synced()};
  const Duration deadline = run_.now() + request.timeout;
  return std::make_shared<const Exchange>(Exchange{handle, std::move(request), std::move(query), caller, deadline});
}

std::optional<Link::Call> Link::take(Handle handle) {
  watches_.erase(handle);
  auto entry = calls_.extract(handle);
  if (entry.empty()) return std::nullopt;
  busy_ -= entry.mapped().busy ? 1 : 0;
  return std::move(entry.mapped());
}

void Link::cancel(Handle handle) {
  take(handle);
}

void Link::close() {
  closed_ = true;
  std::vector<Handle> dropped;
  for (const auto& [handle, call] : calls_) {
    if (!call.task || !call.busy) dropped.push_back(handle);
  }
  for (const Handle handle : dropped) take(handle);
}

Link::Handle Link::after(Duration delay, std::function<void()> task) {
  const Handle handle = ++handles_;
  const bool posted = delay <= Duration{};
  if (closed_ && !posted) return handle;
  busy_ += posted ? 1 : 0;
  calls_.emplace(handle, Call{.task = std::move(task), .busy = posted});
  run_.after(std::max(delay, Duration{}), [this, handle] {
    if (const auto call = take(handle)) call->task();
  });
  return handle;
}

Duration Link::latency() {
  if (!run_.random.chance(weather_.slow)) return run_.random.up_to(8ms);
  run_.count("fault: slow request or answer");
  return run_.random.up_to(3s);
}

bool Link::strikes(double probability, std::string_view fault, const Exchange& exchange) {
  if (probability == 0 || !run_.random.chance(probability)) return false;
  run_.happened(fault, std::string_view(exchange.request.path).substr(0, exchange.request.path.find('?')));
  return true;
}

/// The faults in which the server does nothing.
bool Link::turned_away(const ExchangePtr& exchange) {
  if (is_cut() || strikes(weather_.lost / 4, "fault: request lost", *exchange)) {
    // A watch that never begins is noticed by the connection's own time limit.
    answer(exchange, std::min<Duration>(exchange->request.timeout, 45s), {{.error = "timed out"}});
  } else if (strikes(weather_.refused, "fault: connection refused", *exchange)) {
    answer(exchange, 1ms, {{.error = "connection refused", .never_sent = true}});
  } else if (strikes(weather_.throttled, "fault: 429", *exchange)) {
    answer(exchange, latency(), {{.status = 429, .body = "Too many requests", .retry_after = 1s}});
  } else if (strikes(weather_.server_error, "fault: 5xx, not applied", *exchange)) {
    answer(exchange, latency(), {refusal(run_.random.chance(0.5) ? 500 : 503, "InternalError")});
  } else if (exchange->request.method == "PATCH" && strikes(weather_.conflict, "fault: 409", *exchange)) {
    answer(exchange, latency(), {refusal(409, "Conflict")});
  } else if (!exchange->query.parameter("continue").empty() && strikes(weather_.expired, "fault: 410", *exchange)) {
    answer(exchange, latency(), {refusal(410, "Expired")});
  } else {
    return false;
  }
  return true;
}

Link::Handle Link::send(kube::Request request, Done done) {
  const ExchangePtr exchange = open(std::move(request), {.done = std::move(done), .busy = true});
  if (!exchange || turned_away(exchange)) return handles_;
  // The server gives a request up when its client's time limit is over.
  const Duration limit = std::max(exchange->request.timeout, 1ms);
  if (exchange->request.method != "GET" &&
      strikes(weather_.applied_late, "fault: write applied after its connection broke", *exchange)) {
    answer(exchange, 1ms, {{.error = "connection reset"}});
    run_.after(run_.random.up_to(std::min<Duration>(limit, run_.random.chance(0.5) ? 2s : 60s)),
               [this, exchange] { server_.handle(exchange->request, exchange->query, exchange->caller); });
  } else {
    run_.after(std::min(latency(), limit), [this, exchange] { serve(exchange); });
  }
  return exchange->handle;
}

void Link::serve(const ExchangePtr& exchange) {
  auto result = server_.handle(exchange->request, exchange->query, exchange->caller);
  const double lost = exchange->request.method == "GET" ? 0 : weather_.answer_lost / 2;
  if (strikes(lost, "fault: write timed out, but applied", *exchange)) {
    time_out(exchange);
  } else if (strikes(lost, "fault: 5xx, but applied", *exchange)) {
    answer(exchange, latency(), {refusal(504, "Timeout")});
  } else if (const Duration delay = latency(); run_.now() + delay > exchange->deadline) {
    time_out(exchange);
  } else {
    answer(exchange, delay, std::move(result));
  }
}

void Link::time_out(const ExchangePtr& exchange) {
  answer(exchange, std::max(exchange->deadline - run_.now(), Duration{}), {{.error = "timed out"}});
}

void Link::answer(const ExchangePtr& exchange, Duration delay, ApiServer::Answer answer) {
  run_.after(delay, [this, exchange, answer = std::move(answer)]() mutable {
    // A list of one object only asks how far the server is.
    if (answer.listed_at && exchange->query.number("limit") != 1 && calls_.contains(exchange->handle)) {
      delivered(exchange->query, exchange->query.table->position_after(*answer.listed_at));
    }
    finish(exchange->handle, std::move(answer.response));
  });
}

void Link::finish(Handle handle, kube::Response response) {
  const auto call = take(handle);
  if (!call) return;
  // The gateway pauses now, and then sends what was decided before.
  if (response.retry_after || (call->busy && response.status == 0)) retrying_until_ = run_.now() + 5s;
  call->done(std::move(response));
}

// Watches.

Link::Handle Link::stream(kube::Request request, Data data, Done done) {
  const ExchangePtr exchange = open(std::move(request), {.done = std::move(done), .data = std::move(data)});
  if (exchange && !turned_away(exchange)) run_.after(latency(), [this, exchange] { begin_watch(exchange); });
  return handles_;
}

void Link::begin_watch(const ExchangePtr& exchange) {
  const Handle handle = exchange->handle;
  const Query& query = exchange->query;
  if (!calls_.contains(handle)) return;
  if (query.parameter("watch").empty() || query.table == nullptr) {
    auto result = server_.handle(exchange->request, query, exchange->caller);
    if (result.response.ok()) {
      pass(handle, {});
      pass(handle, std::exchange(result.response.body, {}));
    }
    return answer(exchange, {}, std::move(result));
  }
  if (query.number("resourceVersion") == 0) return run_.violate("protocol", "a watch names no resourceVersion");
  if (strikes(weather_.expired, "fault: 410", *exchange)) return finish(handle, refusal(410, "Expired"));
  Watch& watch = watches_[handle] = {exchange, query.table->position_after(query.number("resourceVersion"))};
  if (watch.position < query.table->log.size()) wake(watch);
  if (const auto seconds = query.number("timeoutSeconds"); seconds != 0) {
    run_.after(std::chrono::seconds(seconds), [this, handle] { end_watch(handle); });
  }
  pass(handle, {});
}

void Link::wake(Watch& watch) {
  if (std::exchange(watch.due, true)) return;
  Duration delay = run_.random.up_to(8ms);
  if (strikes(weather_.delayed, "fault: events delayed behind other streams", *watch.exchange)) {
    delay = run_.random.up_to(run_.random.pick<Duration>({200ms, 3s, 20s}));
    if (strikes(0.01, "fault: watch silent", *watch.exchange)) delay = 200s;
  }
  run_.after(
      std::max(delay, cut_until_ - run_.now()),
      [this, handle = watch.exchange->handle, end = watch.exchange->query.table->log.size()] { deliver(handle, end); });
}

void Link::deliver(Handle handle, std::size_t end) {
  const auto found = watches_.find(handle);
  if (found == watches_.end()) return;
  Watch& watch = found->second;
  const ExchangePtr exchange = watch.exchange;
  const Versions& log = exchange->query.table->log;
  if (strikes(weather_.broken, "fault: watch broken", *exchange)) return finish(handle, {.error = "connection reset"});
  if (strikes(weather_.expired, "fault: 410", *exchange)) {
    pass(handle, fmt::format("{{\"type\":\"ERROR\",\"object\":{}}}\n", refusal(410, "Expired").body));
    return finish(handle, {.status = 200});
  }
  std::string text;
  for (; watch.position < end; ++watch.position) {
    ApiServer::append_event(text, exchange->query, *log[watch.position]);
    if (strikes(weather_.repeated, "fault: event repeated", *exchange)) {
      ApiServer::append_event(text, exchange->query, *log[watch.position]);
    }
  }
  delivered(exchange->query, end);
  watch.due = false;
  if (end < log.size()) wake(watch);
  if (text.empty()) return;
  const bool split = strikes(weather_.split, "fault: event split across reads", *exchange);
  const std::size_t first = split ? run_.random.below(text.size()) : 0;
  if (first != 0) pass(handle, std::string_view(text).substr(0, first));
  pass(handle, std::string_view(text).substr(first));
}

void Link::end_watch(Handle handle) {
  const auto found = watches_.find(handle);
  if (found == watches_.end()) return;
  if (found->second.due || is_cut()) return run_.after(5s, [this, handle] { end_watch(handle); });
  const Query& query = found->second.exchange->query;
  if (!query.parameter("allowWatchBookmarks").empty()) {
    pass(handle, fmt::format("{{\"type\":\"BOOKMARK\",\"object\":{{\"metadata\":{{\"resourceVersion\":\"{}\"}}}}}}\n",
                             store_.version()));
  }
  finish(handle, {.status = 200});
}

void Link::pass(Handle handle, std::string_view text) {
  const auto found = calls_.find(handle);
  if (found == calls_.end()) return;
  const Data data = found->second.data;  // the callback may cancel its own stream
  data(text);
}

// What the controller knows.

void Link::begin_term() {
  feeds_.clear();
}

void Link::delivered(const Query& query, std::size_t position) {
  const Table* table = query.table;
  const bool decides = table == &store_.nodes || table == &store_.pods || table == &store_.daemon_sets ||
                       table == &store_.revisions || table == &store_.drivers || table == &store_.cluster_policies ||
                       table == &store_.rollout_policies;
  if (!decides || query.of_one_node) return;
  std::string key(table->type.plural);
  key.append(query.namespace_name).append(query.parameter("labelSelector"));
  feeds_[key] = {table, table == &store_.pods && query.namespace_name.empty(), position};
}

bool Link::synced() const {
  const auto listed = [this](const Table* table) {
    return std::any_of(feeds_.begin(), feeds_.end(), [&](const auto& entry) { return entry.second.table == table; });
  };
  const std::array tables{&store_.nodes,           &store_.pods,    &store_.daemon_sets,
                          &store_.revisions,       &store_.drivers, &store_.cluster_policies,
                          &store_.rollout_policies};
  return std::all_of(tables.begin(), tables.end(), listed);
}

bool Link::informed() const {
  return synced() && !is_cut() && horizon_.time == run_.now() && horizon_.version == store_.version();
}

void Link::actors_idle(Duration next) {
  if (closed_ || busy_ > 0 || run_.now() < retrying_until_) return;
  horizon_ = {store_.version(), store_.version(), next};
  for (const auto& [key, feed] : feeds_) {
    if (feed.position >= feed.table->log.size()) continue;
    std::uint64_t& known = feed.all_workloads ? horizon_.workloads_version : horizon_.version;
    known = std::min(known, feed.table->log[feed.position]->number - 1);
  }
}

}  // namespace gpufleet::sim
