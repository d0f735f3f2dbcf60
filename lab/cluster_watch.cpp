#include "lab/cluster_watch.hpp"

#include "kube/model/resource.hpp"
#include "lab/decode.hpp"

namespace gpufleet::lab {

using namespace std::chrono_literals;

namespace {

// A list hides the order of the changes that it sums up. With the ends of disturbances first, it shows no peak that
// never was.
bool told_first(const NodeView& node) {
  return !node.cordoned;
}

bool told_first(const PodView& pod) {
  return !pod.is_driver;
}

}  // namespace

template <class View>
class ClusterWatch::Follower {
 public:
  using Decode = View (*)(Element);
  using Listener = std::function<void(const View&, bool gone)>;

  Follower(kube::Transport& transport, const kube::Resource& kind, Decode decode, Listener listener)
      : transport_(transport), path_(kind.path()), decode_(decode), listener_(std::move(listener)) {
    transport_.post([this] { list(); });
  }

 private:
  void list() {
    transport_.send({.path = path_, .timeout = 5min}, [this](const kube::Response& response) {
      Element page;
      simdjson::dom::array items;
      if (!response.ok() || parser_.parse(response.body).get(page) != simdjson::SUCCESS ||
          page["items"].get(items) != simdjson::SUCCESS) {
        return try_again();
      }
      version_ = text_in(page, "/metadata/resourceVersion");
      std::vector<View> views;
      for (const Element item : items) views.push_back(decode_(item));
      replace_all(std::move(views));
      watch();
    });
  }

  void replace_all(std::vector<View> views) {
    std::stable_partition(views.begin(), views.end(), [](const View& view) { return told_first(view); });
    auto vanished = known_;
    for (const auto& view : views) vanished.erase(view.uid);
    for (auto& entry : vanished) {
      entry.second.version = 0;  // nobody knows when it went
      tell(entry.second, true);
    }
    for (const auto& view : views) tell(view, false);
  }

  void watch() {
    partial_.clear();
    transport_.stream(
        {.path = path_ + "?watch=true&allowWatchBookmarks=true&resourceVersion=" + version_, .timeout = 24h},
        [this](std::string_view chunk) { on_data(chunk); },
        [this](const kube::Response& response) {
          if (response.status == 410) version_.clear();
          try_again();
        });
  }

  void try_again() {
    transport_.after(100ms, [this] { version_.empty() ? list() : watch(); });
  }

  void on_data(std::string_view chunk) {
    for (auto end = chunk.find('\n'); end != std::string_view::npos; end = chunk.find('\n')) {
      partial_ += chunk.substr(0, end);
      chunk.remove_prefix(end + 1);
      Element event;
      if (parser_.parse(partial_).get(event) == simdjson::SUCCESS) on_event(event);
      partial_.clear();
    }
    partial_ += chunk;
  }

  void on_event(Element event) {
    const std::string type = text_in(event, "/type");
    Element object;
    if (event["object"].get(object) != simdjson::SUCCESS) return;
    if (type == "ERROR") {
      if (text_in(object, "/reason") != "TooManyRequests") version_.clear();
      return;
    }
    version_ = text_in(object, "/metadata/resourceVersion");
    if (type != "BOOKMARK") tell(decode_(object), type == "DELETED");
  }

  void tell(const View& view, bool gone) {
    listener_(view, gone);
    if (gone) {
      known_.erase(view.uid);
    } else {
      known_.insert_or_assign(view.uid, view);
    }
  }

  kube::Transport& transport_;
  std::string path_;
  Decode decode_;
  Listener listener_;
  simdjson::dom::parser parser_;
  std::string version_;  // empty: list again
  std::string partial_;
  std::map<std::string, View> known_;
};

ClusterWatch::ClusterWatch(kube::CurlTransport& transport, Recorder& record, Kubelets& kubelets)
    : transport_(transport) {
  nodes_ = std::make_unique<Follower<NodeView>>(transport, kube::nodes, node_view_of,
                                                [&record, &kubelets](const NodeView& node, bool gone) {
                                                  record.on_node(node, gone);
                                                  kubelets.on_node(node, gone);
                                                });
  pods_ = std::make_unique<Follower<PodView>>(transport, kube::pods, pod_view_of,
                                              [&record, &kubelets](const PodView& pod, bool gone) {
                                                record.on_pod(pod, gone);
                                                kubelets.on_pod(pod, gone);
                                              });
}

ClusterWatch::~ClusterWatch() {
  transport_.stop();
}

}  // namespace gpufleet::lab
