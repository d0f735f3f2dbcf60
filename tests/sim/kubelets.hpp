#pragma once

#include <set>

#include "tests/sim/store.hpp"

namespace gpufleet::sim {

/// The scheduler of DaemonSets' pods, every node's kubelet, and the owners of workloads.
class Kubelets {
 public:
  Kubelets(Run& run, Store& store);

  /// Starts a workload of any sort on some schedulable node that has a ready driver, if there is one.
  void start_workload();

 private:
  void wake(std::string_view node, Duration longest_delay);
  void tend(std::string_view name);
  /// Returns whether it wrote.
  bool advance(const Version& pod, const Version& node);
  bool schedule(const Version& pod, const Version& node);
  bool advance_driver(const Version& pod);
  void set_status(const Version& pod, bool running, bool ready, std::string_view trouble = {});

  Run& run_;
  Store& store_;
  Duration longest_delay_;
  std::set<std::string_view> due_;
};

}  // namespace gpufleet::sim
