#pragma once

// Which labels a node should carry.

#include "rules/model/gpu_node.hpp"
#include "rules/model/views.hpp"
#include "rules/upgrade/node_edit.hpp"

namespace gpufleet::rules {

/// Whether the node has the owner and pool labels of its assignment.
bool has_pool_labels(const NodeEdit& node, const Assignment& assignment);
/// Gives it those labels, which ends any driver pod of another pool.
void set_pool_labels(NodeEdit& node, const Assignment& assignment);
/// Gives it the labels that keep this pod running, and those of its assignment that make no difference to the pod.
void keep_pool_labels(NodeEdit& node, const Assignment& assignment, const Pod& pod);

/// Sets gpu.present and the deploy labels. Call it after the pool labels are set, as it spares the deploy label of a
/// pool that the node has yet to leave.
void label_operands(NodeEdit& node, const NodeFacts& facts);

}  // namespace gpufleet::rules
