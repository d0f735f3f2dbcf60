#pragma once

#include <list>

#include "informers/pod_progress.hpp"
#include "kube/api/gateway.hpp"

namespace gpufleet::informers {

/// Lists the pods of single nodes as cheaply as the wanted age allows.
///
/// With etcd 3.4 a consistent list reads every pod of the cluster, while a list that names a version is served from an
/// index of the server's cache. But that cache learns of newer versions only from changes to pods, and a request for a
/// version that it has not reached stalls for three seconds and fails. So a list goes to the cache once the pod watch
/// shows that it is far enough, and the others wait in line for a few consistent lists.
/// It lives on the transport's thread.
class NodePodLister : public std::enable_shared_from_this<NodePodLister> {
 public:
  struct Order {
    std::string node;
    std::optional<std::uint64_t> not_before;
    std::function<bool()> wanted;  // asked just before the request is sent
    kube::Transport::Data sink;    // see kube::Request
    kube::Transport::Done done;
  };

  NodePodLister(kube::Gateway& gateway, std::shared_ptr<PodProgress> progress);

  void start();
  void list(Order order);

  static std::string selector_for(const std::string& node);

 private:
  void send_cached(Order order);
  void release_cached();
  void send_consistent();

  kube::Gateway& gateway_;
  std::shared_ptr<PodProgress> progress_;
  std::list<Order> waiting_;
  int consistent_running_ = 0;
};

}  // namespace gpufleet::informers
