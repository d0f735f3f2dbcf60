#include "informers/informers.hpp"

#include <spdlog/spdlog.h>

#include <deque>

#include "informers/decode.hpp"
#include "informers/pod_progress.hpp"
#include "informers/store.hpp"
#include "informers/watcher.hpp"
#include "kube/model/resource.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::informers {
namespace {

constexpr kube::Resource definitions_resource{"apiextensions.k8s.io/v1", "CustomResourceDefinition",
                                              "customresourcedefinitions"};
constexpr const char* openshift_discovery_path = "/apis/config.openshift.io/v1";

std::string definition_name(const kube::Resource& resource) {
  return fmt::format("{}.{}", resource.plural, resource.api_version.substr(0, resource.api_version.find('/')));
}

std::string selector_for_kind(const kube::Resource& kind) {
  if (kind == kube::service_accounts || kind.api_version == kube::rbac_api ||
      kind == kube::security_context_constraints)
    return "labelSelector=" + kube::escape(std::string(rules::label::support) + "=true");
  if (kind == kube::cluster_versions) return "fieldSelector=" + kube::escape("metadata.name=version");
  if (kind == kube::proxies) return "fieldSelector=" + kube::escape("metadata.name=cluster");
  if (kind == kube::image_streams) return "fieldSelector=" + kube::escape("metadata.name=driver-toolkit");
  return {};
}

}  // namespace

struct Informers::State {
  State(kube::Transport& way, metrics::Metrics& figures, std::string home, Sink receiver)
      : transport(way), metrics(figures), operator_namespace(std::move(home)), sink(std::move(receiver)) {}

  void start() {
    for (const kube::Resource& kind : {rules::nvidia_drivers, rules::cluster_policies, rules::rollout_policies}) {
      custom_kinds[definition_name(kind)].watcher = &add_kind(kind);
    }
    watch_definitions();
    add<rules::Node>(options_for(kube::nodes), node_from).start();
    auto pod_options = options_for(kube::pods);
    pod_options.progressed = [this](std::uint64_t version) { pod_progress->advance(version); };
    add<rules::Pod>(std::move(pod_options), pod_from).start();
    for (const kube::Resource& kind :
         {kube::daemon_sets, kube::controller_revisions, kube::config_maps, kube::secrets, kube::service_accounts,
          kube::roles, kube::role_bindings, kube::cluster_roles, kube::cluster_role_bindings}) {
      add_kind(kind).start();
    }
    discover_openshift();
  }

  void stop() {
    for (auto& watcher : watchers) watcher.stop();
    if (discovery != 0) transport.cancel(discovery);
  }

  WatchOptions options_for(const kube::Resource& resource) {
    return {.resource = std::string(resource.plural),
            .path = resource.path(operator_namespace),
            .busy = resource.plural == "nodes" || resource.plural == "pods" || resource.plural == "daemonsets",
            .metrics = &metrics,
            .freshness_changed = [this] { report_freshness(); }};
  }

  template <class T>
  Watcher& add(WatchOptions options, typename Store<T>::Decode decode) {
    stores.push_back(std::make_unique<Store<T>>(std::move(decode), [this](auto changes) {
      std::vector<rules::Update> updates;
      updates.reserve(changes.size());
      for (auto& change : changes) updates.push_back({std::move(change.object), change.gone});
      if (!closed) sink.updates(std::move(updates));
    }));
    return watchers.emplace_back(transport, *stores.back(), std::move(options));
  }

  Watcher& add_kind(const kube::Resource& kind, bool may_be_unserved = false) {
    auto options = options_for(kind);
    if (kind == kube::image_streams) options.path = kind.path("openshift");
    options.selector = selector_for_kind(kind);
    options.metadata_only = kind == kube::secrets;
    options.may_be_unserved = may_be_unserved;
    return add<rules::Object>(std::move(options), [kind](const View& object) { return object_from(kind, object); });
  }

  /// Only its CRD says whether a kind exists. A server that is starting may answer 404 for a kind that does, and
  /// taking that for "no drivers" would hand their nodes to others.
  void watch_definitions() {
    auto options = options_for(definitions_resource);
    options.metadata_only = true;
    options.freshness_changed = [this] { follow_definitions(); };
    const auto decode = [this](const View& object) -> Result<std::shared_ptr<Identity>> {
      auto identity = identity_from(object);
      return custom_kinds.contains(identity.name) ? std::make_shared<Identity>(std::move(identity)) : nullptr;
    };
    definitions = std::make_unique<Store<Identity>>(decode, [this](const auto& /*changes*/) { follow_definitions(); });
    watchers.emplace_back(transport, *definitions, std::move(options)).start();
  }

  void follow_definitions() {
    for (auto& [name, kind] : custom_kinds) {
      const bool defined = definitions->objects().contains(name);
      if (std::exchange(kind.defined, defined) == defined) continue;
      if (defined) {
        kind.watcher->start();
      } else {
        spdlog::info("the cluster has no CRD {}; it will be watched if it appears", name);
        kind.watcher->count_as_empty();
      }
    }
    report_freshness();
  }

  void discover_openshift() {
    discovery = transport.send({.path = openshift_discovery_path}, [this](const kube::Response& response) {
      discovery = 0;
      if (response.ok()) {
        watch_openshift();
      } else if (response.status != 404) {
        if (std::exchange(discovery_status, response.status) != response.status) {
          spdlog::warn("cannot tell whether this is OpenShift, will try again: {}", kube::describe(response));
        }
        const Duration pause = discovery_failures.add(transport.steady_now(), transport.jitter(), response.retry_after);
        discovery = transport.after(pause, [this] { discover_openshift(); });
        return;
      }
      discovered = true;
      report_freshness();
    });
  }

  void watch_openshift() {
    for (const kube::Resource& kind :
         {kube::security_context_constraints, kube::cluster_versions, kube::proxies, kube::image_streams}) {
      add_kind(kind, true).start();
    }
  }

  void report_freshness() {
    const bool now = discovered &&
                     std::all_of(watchers.begin(), watchers.end(), [](const Watcher& each) { return each.fresh(); }) &&
                     std::all_of(custom_kinds.begin(), custom_kinds.end(), [this](const auto& entry) {
                       return entry.second.defined == definitions->objects().contains(entry.first);
                     });
    if (std::exchange(fresh, now) != now && !closed) sink.freshness(now);
  }

  struct CustomKind {
    Watcher* watcher = nullptr;
    std::optional<bool> defined;
  };

  kube::Transport& transport;
  metrics::Metrics& metrics;
  std::string operator_namespace;
  Sink sink;
  std::shared_ptr<PodProgress> pod_progress = std::make_shared<PodProgress>();
  std::atomic<bool> closed = false;

  std::vector<std::unique_ptr<Collection>> stores;
  std::unique_ptr<Store<Identity>> definitions;
  std::deque<Watcher> watchers;
  std::map<std::string, CustomKind> custom_kinds;  // by the name of the CRD
  kube::Transport::Handle discovery = 0;
  FailureStreak discovery_failures{read_backoff};
  std::optional<int> discovery_status;
  bool discovered = false;
  bool fresh = false;
};

Informers::Informers(kube::Transport& transport, metrics::Metrics& metrics, std::string operator_namespace, Sink sink)
    : state_(std::make_shared<State>(transport, metrics, std::move(operator_namespace), std::move(sink))) {
  transport.post([state = state_] {
    if (!state->closed) state->start();
  });
}

Informers::~Informers() {
  state_->closed = true;
  state_->transport.post([state = state_] { state->stop(); });
}

std::uint64_t Informers::pod_version() const {
  return state_->pod_progress->version();
}

std::shared_ptr<PodProgress> Informers::pod_progress() const {
  return state_->pod_progress;
}

}  // namespace gpufleet::informers
