#pragma once

#include "rules/upgrade/node_step.hpp"

namespace gpufleet::rules {

/// Marks, cordons and records a node that was granted a slot, all in one write.
void begin_upgrade(NodeStep& step, const NodeFacts& facts, const NodeContext& context);

/// Takes a node that holds a slot through as many states as have nothing to wait for.
void continue_upgrade(NodeStep& step, const NodeFacts& facts, const NodeContext& context);

}  // namespace gpufleet::rules
