#pragma once

#include "rules/upgrade/node_step.hpp"

namespace gpufleet::rules {

// What a node may do to its driver without a slot. It starts no other driver under a GPU workload.

/// Sets the owner and pool labels as far as that needs no slot.
void assign_labels(NodeStep& step, const NodeFacts& facts, const NodeContext& context);
/// Decides what replaces a driver pod that has gone, and replaces one that has never worked.
void tend_driver_pod(NodeStep& step, const NodeFacts& facts, const NodeContext& context);
/// Removes a driver pod that will never run, and has no DaemonSet to remove it. It may keep one from being created.
void remove_dead_orphan(NodeStep& step, const NodeFacts& facts);
/// For a node with a gated pod: starts a pod of the loaded revision, if that is still known.
void restore_driver_pod(NodeStep& step, const NodeFacts& facts);

}  // namespace gpufleet::rules
