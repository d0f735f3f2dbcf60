#pragma once

// Nodes whose upgrade NVIDIA's operator began and did not finish.

#include "rules/model/node.hpp"

namespace gpufleet::rules {

/// The record for such a node, which has none. Upstream does not store why it admitted a node, so the node is treated
/// as if its upgrade was requested, and skips no state.
UpgradeRecord inherited_record(const std::string& driver, WallTime since);

/// Whether someone else cordoned the node while upstream had it in cordon-required. Upstream looks for an earlier
/// cordon only when it queues a node, so it has not recorded this one.
bool has_unrecorded_cordon(const Node& node);

}  // namespace gpufleet::rules
