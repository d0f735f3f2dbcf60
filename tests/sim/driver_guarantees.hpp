#pragma once

#include <set>

#include "tests/sim/evidence.hpp"
#include "tests/sim/user.hpp"

namespace gpufleet::sim {

/// Checks each driver pod that is taken off a node, and each that is placed on one.
class DriverGuarantees {
 public:
  DriverGuarantees(Run& run, Store& store, const ApiServer& server, const User& user, const Kubelets& kubelets);

  /// Whether the node could not get a pod of this pool, in any state that the controller may have seen.
  bool cannot_start(const Evidence& known, const Version& node, std::string_view pool) const;

 private:
  struct Decision {
    Horizon horizon;  // what the controller knew
    std::uint64_t written_at = 0;
  };

  void on_pod(const Version& pod);
  void check_doomed_pods();
  bool is_doomed(const Version& pod) const;
  void check_removal(const Version& pod);
  void check_start(const Version& pod);
  void check_template(const Evidence& known, const Version& pod, const Version& loaded, bool busy);

  Run& run_;
  const Store& store_;
  const ApiServer& server_;
  const User& user_;
  const Kubelets& kubelets_;
  /// By UID: the controller's last write of a DaemonSet's template, and the write that made or ungated a pod.
  std::map<std::string_view, Decision> decided_;
  std::map<std::string_view, Decision> inherited_;    // by a pod's UID: its DaemonSet's, when the pod was made
  std::map<std::string_view, std::uint64_t> edited_;  // by a node's UID: the last version that the user wrote
  std::set<std::string_view> doomed_;                 // UIDs of the pods that Kubernetes is about to delete
  std::set<std::string_view> taken_;                  // UIDs of the pods that the controller took off a node in flight
};

}  // namespace gpufleet::sim
