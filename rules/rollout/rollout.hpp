#pragma once

#include "rules/rollout/tracking.hpp"

namespace gpufleet::rules::rollout {

struct Governed {
  DriverViewPtr driver;
  std::vector<NodeEpoch> expected;  // nodes that are about to report
};

struct Decisions {
  struct Admission {
    std::string driver;
    NodePtr node;
    std::uint64_t epoch = 0;
  };
  struct Notice {
    ObjectPtr policy;
    Event event;
  };
  std::vector<Admission> permits;
  std::vector<DriverViewPtr> roll_backs;
  std::vector<Notice> events;
  bool store_now = false;        // some status lacks what a new leader would need
  std::optional<WallTime> wake;  // decide again then, even if nothing happens
};

/// Which pods the policies care about.
struct WorkloadFilter {
  std::vector<Selector> protect;
  bool keeps(const Workload& pod) const;
  bool operator==(const WorkloadFilter&) const = default;
};

/// Why a driver's queued nodes wait.
struct Waiting {
  std::string reason;
  std::map<std::string, std::string> by_node;  // exceptions, by UID
  bool operator==(const Waiting&) const = default;
};

/// All RolloutPolicies at work: it is told what happens, and `decide` says which nodes start.
/// Only a change of a policy's spec, or of the set of drivers, costs a pass over the nodes.
class Rollout {
 public:
  Rollout() = default;
  Rollout(const Rollout&) = delete;
  Rollout& operator=(const Rollout&) = delete;

  /// A policy that is new to it goes on from its status. A driver that is not listed is forgotten.
  void set_inputs(const std::vector<ObjectPtr>& policies, const std::vector<Governed>& drivers);
  void record(const std::string& driver, const NodeReport& report, WallTime now);
  void forget(const std::string& driver, const NodeEpoch& node);
  /// Takes back a permit that became no slot.
  void revoke(const std::string& driver, const std::string& uid);
  /// Nothing is permitted unless the watches are current.
  void set_fresh(bool fresh) { fresh_ = fresh; }
  /// The server has this status. A stage admits no node before the size of its rollout is stored, since a new leader
  /// works out from that how many nodes have gone.
  void set_stored(const std::string& policy, const PolicyStatus& status);

  /// Unset if no policy needs the pods of the fleet.
  std::optional<WorkloadFilter> workload_filter() const;
  void set_workload(const WorkloadPtr& pod, bool gone);
  void set_workloads_fresh(bool fresh) { workloads_fresh_ = fresh; }
  /// Forgets all pods, until they are listed again.
  void drop_workloads();

  /// Each node that it permits counts as holding a slot until it answers a grant, or is revoked.
  Decisions decide(WallTime now);

  // Both are for just after `decide`, and unset while nodes have yet to report.
  std::optional<PolicyStatus> status(const std::string& policy, WallTime now) const;
  std::optional<Waiting> waiting(const std::string& driver, WallTime now) const;

 private:
  bool set_policies(const std::vector<ObjectPtr>& policies);
  bool set_drivers(const std::vector<Governed>& drivers);
  void link();
  void step(Track& track, WallTime now, Decisions& decisions);
  bool informed(const Mirror& mirror) const;
  void admit(WallTime now, Decisions& decisions);

  PodsByNode workloads_;
  std::map<std::string, Governor> governors_;  // by policy name
  std::map<std::string, Mirror> mirrors_;      // by driver id
  bool fresh_ = false;
  bool workloads_fresh_ = false;
};

}  // namespace gpufleet::rules::rollout
