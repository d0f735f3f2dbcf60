#pragma once

// What more than one report says of a node.

#include "rules/model/views.hpp"
#include "rules/upgrade/need.hpp"

namespace gpufleet::reports {

/// The driver that a node is with now, and the one that it is to be with; empty for none.
std::string present_owner(const rules::NodeFacts& facts);
std::string wanted_owner(const rules::NodeFacts& facts);

/// How a node's driver would change.
enum class NodeAction { none, upgrade, restart_in_place, install, remove };
std::string_view name_of(NodeAction action);

bool replaces_pod(rules::Need need);
NodeAction action_of(const rules::NodeFacts& facts);
/// Why that action and nothing gentler, for people. Empty if its driver pod stays.
std::string cause_of(const rules::NodeFacts& facts);

/// What keeps a node from being up to date and in service, for people. Empty if nothing does, or it only needs a slot
/// and the controller has not said why it has none.
std::string waiting_for(const rules::NodeFacts& facts, WallTime now);

/// Whether the controller's next step takes this failed node out of upgrade-failed.
bool will_retry(const rules::NodeFacts& facts, WallTime now);

}  // namespace gpufleet::reports
