#pragma once

#include "cli/common/cluster.hpp"
#include "rules/model/objects.hpp"

namespace gpufleet::cli {

/// Reads what the controller's rules need, but for Secrets: first by lists, and then, if asked, by watches.
class Feed {
 public:
  Feed(Cluster& cluster, const std::string& operator_namespace);
  ~Feed();
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  /// Lists every kind at once. A kind that the cluster does not have counts as empty.
  Result<std::vector<rules::Update>> list();
  /// Goes on from the lists.
  void watch();

  struct News {
    std::vector<rules::Update> updates;
    bool fresh = false;   // every watch is up
    std::string trouble;  // why one is not
    bool denied = false;  // and trying again is unlikely to help
  };
  /// What has come since the last call.
  News take();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpufleet::cli
