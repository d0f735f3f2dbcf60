#pragma once

#include "base/json.hpp"

namespace gpufleet::rules {

// An OnDelete DaemonSet makes every new pod from its newest template. While some node of a pool has another, that
// template therefore has a scheduling gate, and each node's actor decides what starts on its node.

bool has_scheduling_gate(const Json& pod_template);
/// With gpufleet's gate, or without. Other gates stay.
Json with_scheduling_gate(Json pod_template, bool gated);

}  // namespace gpufleet::rules
