#pragma once

#include "kube/http/curl_transport.hpp"
#include "lab/kubelets.hpp"
#include "lab/recorder.hpp"

namespace gpufleet::lab {

/// Follows all nodes and pods for the recorder and the kubelets, across restarts of the API server.
/// Destroying it stops the transport.
class ClusterWatch {
 public:
  ClusterWatch(kube::CurlTransport& transport, Recorder& record, Kubelets& kubelets);
  ~ClusterWatch();
  ClusterWatch(const ClusterWatch&) = delete;
  ClusterWatch& operator=(const ClusterWatch&) = delete;

 private:
  template <class View>
  class Follower;

  kube::CurlTransport& transport_;
  std::unique_ptr<Follower<NodeView>> nodes_;
  std::unique_ptr<Follower<PodView>> pods_;
};

}  // namespace gpufleet::lab
