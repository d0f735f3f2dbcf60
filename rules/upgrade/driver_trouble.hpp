#pragma once

// What is wrong with a node's driver, whether or not it is being upgraded.

#include "rules/model/views.hpp"

namespace gpufleet::rules {

/// Why the node cannot get a driver pod, in the words of whatever refuses it. Empty if it has one or needs none.
std::string why_no_driver_pod(const NodeFacts& facts);

/// For a node that should run a driver and is in no upgrade. A new node's first start does not count while it goes
/// well, or a fleet that always grows would always seem broken.
bool has_broken_driver(const NodeFacts& facts);

}  // namespace gpufleet::rules
