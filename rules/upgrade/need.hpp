#pragma once

#include "rules/model/gpu_node.hpp"
#include "rules/model/views.hpp"

namespace gpufleet::rules {

enum class Need {
  none,
  unknown,    // the watches do not agree yet, or a DaemonSet is changing
  outdated,   // its pod is of an older template
  orphan,     // its pod has no DaemonSet
  move,       // to another owner or pool
  leave,      // no driver receives it
  requested,  // by annotation, or the driver waits for a safe load
};

/// The driver pod that decides a node's next step, or null. One that must go comes before one that may stay.
PodPtr driver_pod(const NodeFacts& facts);

/// Whether the node's deploy label for its pool is, or is about to be, anything but "true".
bool turned_off(const NodeFacts& facts);

/// Why the node's driver pod has to be replaced, leaving requests aside.
Need pod_need(const NodeFacts& facts);
/// Whether an annotation asks for the full flow: a request, or a driver that waits for a safe load.
bool asks_for_upgrade(const Node& node);
/// Why the node needs an upgrade.
Need upgrade_need(const NodeFacts& facts);
/// Whether its pod can be replaced under running workloads.
bool can_restart_in_place(const NodeFacts& facts);

/// Whether workloads still run on the old modules while the node's next driver pod is yet to be made.
bool awaits_in_place_pod(const UpgradeRecord& record, const std::vector<PodPtr>& pods);

/// For people: what a driver pod that is not ready waits for. It names the pod, if that has a name.
std::string waiting_for_pod(const Pod& pod);
/// For people: why the need is unknown.
std::string why_undecided(const NodeFacts& facts);
/// For people: "its driver pod is of an older revision".
std::string_view describe(Need need);

}  // namespace gpufleet::rules
