#pragma once

// For one pool: the write that it needs next, and what its nodes are told of it.

#include <functional>

#include "rules/driver/in_force.hpp"
#include "rules/pools/writes.hpp"

namespace gpufleet::rules {

/// How far one of the ClusterPolicy's DaemonSets is on the way to NVIDIADriver mode, where it is deleted but its pods
/// stay.
enum class Orphaning { not_needed, pending, due };

struct PoolFacts {
  std::string name;
  std::string label;
  Platform key;
  const DriverDaemonSet* live = nullptr;
  Revisions revisions;
  // Both are null unless a driver has offered the pool to a node.
  const DriverInForce* driver = nullptr;
  const DriverSpec* spec = nullptr;

  bool rolling_back = false;  // its driver
  bool on_trial = false;      // the spec that it is to have, or the last that it had if no driver wants it
  TemplateHash proven;        // see ProvenOfPool
  bool keeps_record = false;  // no other DaemonSet would remember that spec's trial or rollback

  bool disabled = false;       // the ClusterPolicy has turned drivers off
  bool held = false;           // its driver is in a conflict, or has a bad spec
  bool removing_gate = false;  // such a write may be under way
  Orphaning orphaning = Orphaning::not_needed;

  bool has_routed_nodes = false;
  bool has_labels_or_pods = false;  // some node still has its label or its pod
  bool would_delete_an_orphan = false;
  std::vector<RevisionHash> kept_revisions;  // as in PoolUsage
  std::vector<Taint> taints_under_pods;
};

struct NextWrite {
  DaemonSetWrite write;
  std::string problem;               // why the write that it needs cannot be made
  std::optional<Taint> untolerated;  // or the taint for which that write would make Kubernetes delete a driver pod
};

/// The two functions are costly, and are called only if their answers matter.
NextWrite next_write(const PoolFacts& pool, const std::function<Result<DesiredDaemonSet>()>& render_pool,
                     const std::function<bool(const Target&)>& all_nodes_run);

PoolView pool_view(const PoolFacts& pool, const NextWrite& next);

}  // namespace gpufleet::rules
