#include "informers/watcher.hpp"

#include "kube/http/escape.hpp"

#include <spdlog/spdlog.h>

#include <utility>

namespace gpufleet::informers {
namespace {

/// This bounds the server's memory and the time of one request. The controller holds one item at a time.
constexpr int page_size = 100;
// The server sends no bookmark while a kind is unchanged, so the only sign of life from such a watch is its end.
// It is therefore asked to end before silence would count as a fault.
constexpr std::chrono::seconds shortest_watch{120};
constexpr std::chrono::seconds watch_spread{45};
constexpr std::chrono::seconds longest_silence{180};
constexpr std::chrono::seconds overdue_end{60};
constexpr std::chrono::seconds longest_reconnect{5};
/// After an interruption the missed events, or a 410, follow the headers at once. Nothing marks their end.
constexpr Duration catch_up_time{500};
constexpr std::chrono::seconds suspiciously_short{1};

/// Whether the failure says nothing against the version that the watch was asked to start from.
bool leaves_version_usable(const kube::ApiError& error) {
  using enum kube::ApiError::Kind;
  if (!error.answered() || error.status == 503) return true;
  return error.kind == unauthorized || error.kind == forbidden || error.status == 429;
}

/// A restore of etcd takes the API servers down. By their return, etcd may have passed the old version again, and then
/// only a list shows what is different.
bool may_hide_restore(const kube::ApiError& error) {
  return error.kind == kube::ApiError::Kind::not_sent || error.status == 502 || error.status == 503;
}

spdlog::level::level_enum level_of_failure(WatchFailure::Cause cause, bool quiet) {
  using enum WatchFailure::Cause;
  if (cause == denied || cause == unauthorized || cause == malformed) return spdlog::level::err;
  if (quiet) return spdlog::level::debug;
  return cause == expired ? spdlog::level::info : spdlog::level::warn;
}

std::string_view metric_label_of(WatchFailure::Cause cause) {
  using enum WatchFailure::Cause;
  switch (cause) {
    case denied:
    case unauthorized:
      return "denied";
    case expired:
      return "expired";
    case malformed:
      return "malformed";
    case silent:
      return "silent";
    case error:
      break;
  }
  return "error";
}

}  // namespace

Watcher::Watcher(kube::Transport& transport, Collection& collection, WatchOptions options)
    : transport_(transport), collection_(collection), options_(std::move(options)) {}

void Watcher::start() {
  stop();
  set_fresh(false);
  list();
}

void Watcher::watch_from(std::string version) {
  stop();
  version_ = std::move(version);
  interrupted_ = false;
  watch();
}

void Watcher::count_as_empty() {
  stop();
  collection_.begin_list();
  collection_.end_list();
  reported_.reset();
  set_fresh(true);
}

void Watcher::stop() {
  if (request_ != 0) transport_.cancel(std::exchange(request_, 0));
  if (timer_ != 0) transport_.cancel(std::exchange(timer_, 0));
  framer_.reset();
  pages_.reset();
  phase_ = Phase::idle;
}

void Watcher::list() {
  phase_ = Phase::listing;
  if (options_.list) return options_.list();
  collection_.begin_list();
  pages_.emplace(collection_);
  request_page({});
}

void Watcher::request_page(const std::string& continue_token) {
  // With a resourceVersion the server may ignore the limit, or answer from a cache older than what was seen here.
  std::string query = fmt::format("limit={}", page_size);
  if (!continue_token.empty()) query += "&continue=" + kube::escape(continue_token);
  kube::Request request{.path = path_with(query), .sink = [this](std::string_view chunk) { pages_->feed(chunk); }};
  if (options_.metadata_only) request.accept = metadata_list_type;
  request_ = transport_.send(std::move(request), [this](const kube::Response& response) {
    request_ = 0;
    on_page(response);
  });
}

void Watcher::on_page(const kube::Response& response) {
  if (!response.ok()) {
    const kube::ApiError error = kube::error_of(response);
    const bool unserved = error.kind == kube::ApiError::Kind::not_found && options_.may_be_unserved && version_.empty();
    return unserved ? count_as_empty() : fail(error, Resume::list);
  }
  const auto page = pages_->finish(response.body);
  if (!page) return fail(Cause::malformed, page.error().message(), Resume::list);
  if (shows_restore(*page)) return;
  for (const auto& problem : page->problems) {
    report({Cause::malformed,
            fmt::format("cannot read one of the {}, so its changes are ignored: {}", options_.resource, problem)},
           true);
  }
  if (!page->continue_token.empty()) return request_page(page->continue_token);
  collection_.end_list();
  watch_from(page->version);
}

bool Watcher::shows_restore(const PageEnd& page) const {
  if (!options_.restored || version_number(page.version) >= version_number(version_)) return false;
  options_.restored(
      fmt::format("{} are listed at version {}, after {} was seen", options_.resource, page.version, version_));
  return true;
}

/// A watch from a version that the server has not reached is accepted, and stays silent. So a consistent read asks
/// first.
void Watcher::resume_watch() {
  if (!options_.restored) return watch();
  phase_ = Phase::connecting;
  request_ = transport_.send({.path = path_with("limit=1"), .accept = metadata_list_type},
                             [this](const kube::Response& response) {
                               request_ = 0;
                               if (!response.ok()) return on_end(response);
                               PageFramer framer;
                               framer.feed(response.body, [](std::string_view /*item*/) {});
                               const auto page = framer.finish();
                               if (!page) return fail(Cause::malformed, page.error().message(), Resume::list);
                               if (!shows_restore(*page)) watch();
                             });
  set_timer(longest_reconnect, [this] {
    interrupted_ = true;
    set_fresh(false);
  });
}

void Watcher::watch() {
  phase_ = Phase::connecting;
  watched_from_ = version_;
  watched_since_ = last_heard_ = transport_.steady_now();
  const auto length =
      shortest_watch + std::chrono::duration_cast<std::chrono::seconds>(watch_spread * transport_.jitter());
  due_to_end_ = watched_since_ + length;
  kube::Request request{
      .path = path_with(fmt::format("watch=true&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
                                    kube::escape(version_), length.count())),
      .timeout = length + overdue_end,
      .busy = options_.busy};
  if (options_.metadata_only) request.accept = metadata_type;
  request_ = transport_.stream(
      std::move(request), [this](std::string_view chunk) { on_data(chunk); },
      [this](const kube::Response& response) {
        request_ = 0;
        on_end(response);
      });
  set_timer(longest_reconnect, [this] {
    interrupted_ = true;
    check_silence();
    set_fresh(false);
  });
}

void Watcher::on_connected() {
  const auto caught_up = [this] {
    phase_ = Phase::watching;
    interrupted_ = false;
    if (reported_ && options_.logs && !options_.quiet) spdlog::info("watching {} again", options_.resource);
    reported_.reset();
    check_silence();
    if (phase_ == Phase::watching) set_fresh(true);
  };
  if (!interrupted_) return caught_up();
  phase_ = Phase::catching_up;
  set_timer(catch_up_time, caught_up);
}

void Watcher::on_data(std::string_view chunk) {
  last_heard_ = transport_.steady_now();
  if (phase_ == Phase::connecting) on_connected();
  std::optional<WatchEvent> refusal;
  bool progressed = false;
  const auto outcome = framer_.feed(chunk, [&](std::string_view line) -> Result<void> {
    auto event = apply_event(collection_, line);
    if (!event) return failure(event.error());
    if (event->version.empty()) return failure(refusal.emplace(std::move(*event)).error);
    version_ = std::move(event->version);
    progressed = true;
    return {};
  });
  collection_.flush();
  if (progressed && options_.progressed) options_.progressed(version_number(version_));
  if (refusal) {
    fail(refusal->error_code == 410 ? Cause::expired : Cause::error,
         fmt::format("the server ended the watch with {}: {}", refusal->error_code, refusal->error), Resume::list);
  } else if (!outcome) {
    fail(Cause::malformed, fmt::format("an event cannot be read: {}", outcome.error()), Resume::list);
  }
}

void Watcher::on_end(const kube::Response& response) {
  if (!response.ok()) {
    const kube::ApiError error = kube::error_of(response);
    const bool can_resume = leaves_version_usable(error) && !(options_.restored && may_hide_restore(error));
    return fail(error, can_resume ? Resume::watch : Resume::list);
  }
  if (framer_.inside_line()) return fail(Cause::error, "the watch ended inside an event", Resume::watch);
  if (version_ == watched_from_ && transport_.steady_now() - watched_since_ < suspiciously_short) {
    return fail(Cause::error, "the server ended the watch at once", Resume::list);
  }
  if (options_.metrics != nullptr) options_.metrics->watch_restarted(options_.resource, "closed");
  const bool on_time = std::chrono::abs(transport_.steady_now() - due_to_end_) < longest_reconnect;
  on_time ? watch() : resume_watch();
}

void Watcher::check_silence() {
  const Duration left = last_heard_ + longest_silence - transport_.steady_now();
  if (left > Duration{}) return set_timer(left, [this] { check_silence(); });
  fail(Cause::silent, "nothing was heard for " + format_duration(longest_silence), Resume::watch);
}

void Watcher::fail(const kube::ApiError& error, Resume resume) {
  Cause cause = Cause::error;
  if (error.kind == kube::ApiError::Kind::unauthorized) cause = Cause::unauthorized;
  if (error.kind == kube::ApiError::Kind::forbidden) cause = Cause::denied;
  if (error.kind == kube::ApiError::Kind::expired) cause = Cause::expired;
  fail(cause, error.message, resume, error.retry_after);
}

void Watcher::fail(Cause cause, const std::string& message, Resume resume, std::optional<Duration> retry_after) {
  stop();
  phase_ = Phase::pausing;
  interrupted_ = true;
  // Repeats are told by their cause, since messages hold times and versions.
  const bool is_news = std::exchange(reported_, cause) != cause;
  report({cause, fmt::format("cannot list and watch {}, will try again: {}", options_.resource, message)}, is_news);
  if (options_.metrics != nullptr) options_.metrics->watch_restarted(options_.resource, metric_label_of(cause));
  FailureStreak& streak = cause == Cause::expired ? expiries_ : failures_;
  const Duration pause = streak.add(transport_.steady_now(), transport_.jitter(), retry_after);
  set_timer(pause, [this, resume] { resume == Resume::list ? list() : resume_watch(); });
  set_fresh(false);
}

void Watcher::report(const WatchFailure& failure, bool is_news) const {
  if (is_news && options_.logs) spdlog::log(level_of_failure(failure.cause, options_.quiet), "{}", failure.message);
  if (options_.failed) options_.failed(failure);
}

void Watcher::set_timer(Duration delay, std::function<void()> task) {
  if (timer_ != 0) transport_.cancel(timer_);
  timer_ = transport_.after(delay, [this, due = std::move(task)] {
    timer_ = 0;
    due();
  });
}

void Watcher::set_fresh(bool fresh) {
  if (options_.metrics != nullptr) options_.metrics->set_watch_fresh(options_.resource, fresh);
  if (std::exchange(fresh_, fresh) != fresh && options_.freshness_changed) options_.freshness_changed();
}

std::string Watcher::path_with(const std::string& query) const {
  return fmt::format("{}?{}{}{}", options_.path, query, options_.selector.empty() ? "" : "&", options_.selector);
}

}  // namespace gpufleet::informers
