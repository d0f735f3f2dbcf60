#include "cli/common/cluster_watch.hpp"

#include <fmt/format.h>

#include <deque>
#include <future>
#include <mutex>

#include "informers/decode.hpp"
#include "informers/store.hpp"
#include "informers/watched_kinds.hpp"
#include "informers/watcher.hpp"
#include "kube/api/response.hpp"

namespace gpufleet::cli {
namespace {

struct Source {
  kube::Resource resource;
  std::string namespace_name;
  std::string selector;
  std::unique_ptr<informers::Collection> store;
  std::string version;                                    // of its list; empty if the cluster has no such kind
  std::optional<informers::WatchFailure::Cause> failing;  // since its watch was last fresh
};

/// In the wrong namespace, every node would seem to have lost its driver.
void warn_of_other_namespace(const std::vector<rules::Update>& updates, const std::string& ours) {
  for (const rules::Update& update : updates) {
    const auto* object = std::get_if<rules::ObjectPtr>(&update.object);
    const std::string theirs = object == nullptr ? "" : text_at((*object)->body, {"status", "namespace"});
    if (theirs.empty() || theirs == ours) continue;
    return fmt::print(stderr, "gpufleet: looking in the namespace {:?}, but the controller reports {:?}\n", ours,
                      theirs);
  }
}

}  // namespace

struct ClusterWatch::State {
  State(Cluster& client, std::string home) : cluster(client), operator_namespace(std::move(home)) {}

  template <class T>
  void add(const kube::Resource& resource, typename informers::Store<T>::Decode decode) {
    auto store = std::make_unique<informers::Store<T>>(std::move(decode), [this](auto changes) {
      const std::lock_guard lock(mutex);
      for (auto& change : changes) pending.updates.push_back({std::move(change.object), change.gone});
    });
    const informers::WatchedKind& kind = informers::watched_kind(resource);
    sources.push_back({resource,
                       std::string(kind.namespace_name(operator_namespace)),
                       kind.selector(operator_namespace),
                       std::move(store),
                       {},
                       {}});
  }

  void add_kind(const kube::Resource& kind) {
    add<rules::Object>(kind, [kind](const informers::View& object) { return informers::object_from(kind, object); });
  }

  Result<void> list(Source& source) {
    source.store->begin_list();
    informers::PageReader reader(*source.store);
    const auto end_page = [&](const std::string& rest) {
      return reader.finish(rest).map([&](const informers::Page& page) {
        for (const std::string& problem : page.problems) {
          fmt::print(stderr, "gpufleet: ignoring one of the {}: {}\n", source.resource.plural, problem);
        }
        source.version = page.version;
        return page.continue_token;
      });
    };
    const auto refusal = cluster.each_page(source.resource, source.namespace_name, source.selector, end_page,
                                           [&](std::string_view chunk) { reader.feed(chunk); });
    const bool built_in = informers::watched_kind(source.resource).served == informers::WatchedKind::Served::always;
    // Events only add a cause to what the rest shows, so a reader who may not list them does without.
    if (refusal && source.resource == kube::events) {
      source.version.clear();
    } else if (refusal && (refusal->kind != kube::ApiError::Kind::not_found || built_in))
      return failure(refusal->message);
    source.store->end_list();
    return {};
  }

  void start_watchers() {
    for (Source& source : sources) {
      if (source.version.empty()) continue;
      informers::WatchOptions options{.resource = std::string(source.resource.plural),
                                      .path = source.resource.path(source.namespace_name),
                                      .selector = source.selector,
                                      .logs = false,  // a log line would tear the picture on the terminal
                                      .freshness_changed = [this] { note_freshness(); },
                                      .failed = [this, &source](const auto& failed) { note_failure(source, failed); }};
      watchers.emplace_back(cluster.transport(), *source.store, std::move(options)).watch_from(source.version);
    }
  }

  void note_freshness() {
    const bool fresh = std::all_of(watchers.begin(), watchers.end(), [](const auto& each) { return each.fresh(); });
    const std::lock_guard lock(mutex);
    pending.fresh = fresh;
    if (!fresh) return;
    pending.trouble.clear();
    for (Source& source : sources) source.failing.reset();
  }

  void note_failure(Source& source, const informers::WatchFailure& failed) {
    using Cause = informers::WatchFailure::Cause;
    // A failure that repeats is shown once, even if its words differ. An expired version is routine.
    if (std::exchange(source.failing, failed.cause) == failed.cause || failed.cause == Cause::expired) return;
    const std::lock_guard lock(mutex);
    if (pending.denied) return;
    pending.trouble = failed.message;
    pending.denied = failed.cause == Cause::denied;
  }

  Cluster& cluster;
  std::string operator_namespace;
  std::mutex mutex;
  Changes pending;  // guarded by the mutex
  std::vector<Source> sources;
  std::deque<informers::Watcher> watchers;  // on the transport's thread
};

ClusterWatch::ClusterWatch(Cluster& cluster, const std::string& operator_namespace)
    : state_(std::make_unique<State>(cluster, operator_namespace)) {
  state_->add<rules::Node>(kube::nodes, informers::node_from);
  state_->add<rules::Pod>(kube::pods, informers::pod_from);
  for (const kube::Resource& kind : {rules::nvidia_drivers, rules::cluster_policies, rules::rollout_policies,
                                     kube::daemon_sets, kube::controller_revisions, kube::config_maps, kube::events}) {
    state_->add_kind(kind);
  }
}

ClusterWatch::~ClusterWatch() {
  std::promise<void> stopped;
  state_->cluster.transport().post([&] {
    for (informers::Watcher& watcher : state_->watchers) watcher.stop();
    stopped.set_value();
  });
  stopped.get_future().wait();
}

Result<std::vector<rules::Update>> ClusterWatch::list() {
  // Elsewhere these kinds would be refused with a 403 rather than a 404.
  const kube::Response discovery = state_->cluster.send({.path = "/apis/config.openshift.io/v1"});
  if (discovery.ok()) {
    state_->add_kind(kube::cluster_versions);
    state_->add_kind(kube::proxies);
    state_->add_kind(kube::image_streams);
  } else if (const kube::ApiError error = kube::error_of(discovery);
             !error.answered() || error.kind == kube::ApiError::Kind::unauthorized) {
    return failure(error.message);
  }
  std::vector<std::future<Result<void>>> lists;
  for (Source& source : state_->sources) {
    lists.push_back(std::async(std::launch::async, [this, &source] { return state_->list(source); }));
  }
  for (auto& each : lists) {
    if (const auto listed = each.get(); !listed) return failure(listed.error());
  }
  std::vector<rules::Update> updates = take().updates;
  warn_of_other_namespace(updates, state_->operator_namespace);
  return updates;
}

void ClusterWatch::start() {
  state_->cluster.transport().post([state = state_.get()] { state->start_watchers(); });
}

ClusterWatch::Changes ClusterWatch::take() {
  const std::lock_guard lock(state_->mutex);
  Changes& changes = state_->pending;
  return {std::exchange(changes.updates, {}), changes.fresh, changes.trouble, changes.denied};
}

}  // namespace gpufleet::cli
