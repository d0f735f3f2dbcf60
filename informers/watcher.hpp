#pragma once

#include "base/backoff.hpp"
#include "informers/collection.hpp"
#include "kube/api/response.hpp"
#include "kube/api/restored.hpp"
#include "kube/http/transport.hpp"
#include "metrics/metrics.hpp"

namespace gpufleet::informers {

inline constexpr const char* metadata_type =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
inline constexpr const char* metadata_list_type =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Between the tries of a list, a watch or another read that the informers cannot do without.
inline constexpr Backoff read_backoff{.first = Duration(250), .longest = std::chrono::seconds(8), .spread = 1};

struct WatchFailure {
  enum class Cause {
    denied,        // 403: the credentials lack a permission
    unauthorized,  // 401: the credentials are not accepted, which renewing them may cure
    expired,       // 410: the version is too old. This is routine, and a new list follows
    malformed,     // a page, an object or an event cannot be read
    silent,        // nothing was heard for too long
    error,         // anything else
  };

  Cause cause;
  std::string message;  // the whole line that is logged, which names the resource
};

struct WatchOptions {
  std::string resource;  // its name in logs and metrics
  std::string path;
  std::string selector;  // an escaped query parameter, or empty
  bool metadata_only = false;
  /// A 404 to the first list means that this cluster has no such kind: it counts as empty, and nothing more is asked.
  bool may_be_unserved = false;
  /// For one of many like it: an outage, which the other watches report too, is logged only for debugging.
  bool quiet = false;
  bool logs = true;   // if not, the watcher logs nothing at all
  bool busy = false;  // see kube::Request
  metrics::Metrics* metrics = nullptr;
  std::function<void()> freshness_changed;
  /// Told of every failure, and of each listed object that cannot be read. The watcher goes on by itself.
  std::function<void(const WatchFailure&)> failed;
  /// Told each resourceVersion that the watch, as opposed to a list, has reached.
  std::function<void(std::uint64_t)> progressed;
  /// If set, the owner makes the lists, and ends each with Watcher::watch_from.
  std::function<void()> list;
  /// If set, a watch that was cut off goes on only from a version that the server still has reached.
  kube::Restored restored;
};

/// Keeps a collection equal to the server's:
///
///     listing -> connecting -> [catching_up ->] watching -> connecting (the routine end of a watch)
///     any failure -> pausing -> listing or connecting
///
/// Fresh means that no event is known to be missing; the server may still lag. It lives on the transport's thread,
/// must be stopped before it is destroyed, and must not be stopped from inside its own callbacks.
class Watcher {
 public:
  Watcher(kube::Transport& transport, Collection& collection, WatchOptions options);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  void start();
  /// Goes on from a list that the owner has put into the collection.
  void watch_from(std::string version);
  /// For a kind that the cluster does not have: empties the collection and is fresh, until the next start.
  void count_as_empty();
  void stop();

  bool fresh() const { return fresh_; }

 private:
  using Cause = WatchFailure::Cause;
  enum class Phase { idle, listing, connecting, catching_up, watching, pausing };
  enum class Resume { watch, list };

  void list();
  void request_page(const std::string& continue_token);
  void on_page(const kube::Response& response);
  bool shows_restore(const PageEnd& page) const;
  void resume_watch();
  void watch();
  void on_connected();
  void on_data(std::string_view chunk);
  void on_end(const kube::Response& response);
  void check_silence();
  void fail(Cause cause, const std::string& message, Resume resume, std::optional<Duration> retry_after = {});
  void fail(const kube::ApiError& error, Resume resume);
  void report(const WatchFailure& failure, bool is_news) const;
  void set_timer(Duration delay, std::function<void()> task);
  void set_fresh(bool fresh);
  std::string path_with(const std::string& query) const;

  kube::Transport& transport_;
  Collection& collection_;
  WatchOptions options_;
  Phase phase_ = Phase::idle;
  kube::Transport::Handle request_ = 0;
  kube::Transport::Handle timer_ = 0;
  LineFramer framer_;
  std::optional<PageReader> pages_;  // while listing
  FailureStreak failures_{read_backoff};
  /// Counted apart: after an outage every watch gets a 410, and its new list should not wait out the long pause.
  FailureStreak expiries_{read_backoff};
  std::string version_;
  std::string watched_from_;
  SteadyTime watched_since_;
  SteadyTime due_to_end_;
  SteadyTime last_heard_;
  bool interrupted_ = false;  // events may have piled up since version_
  bool fresh_ = false;
  std::optional<Cause> reported_;  // the failure last logged, so that one that repeats is logged once
};

}  // namespace gpufleet::informers
