#pragma once

#include "rules/model/node.hpp"

namespace gpufleet::rules {

/// Under upstream, people retry a failed node by removing its state or setting it to upgrade-required. Such a node
/// still has gpufleet's cordon, and so its slot.
bool was_requeued_by_hand(const Node& node);

}  // namespace gpufleet::rules
