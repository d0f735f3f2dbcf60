#pragma once

// What a node needs a slot for beside its driver: the pods of rolled operands, and a MIG layout.

#include "rules/upgrade/need.hpp"

namespace gpufleet::rules {

/// A rolled operand whose DaemonSet selects the node.
struct NodeOperand {
  const RolledSet* set = nullptr;
  PodPtr pod;              // null if it has none, or that one is ending
  Need need = Need::none;  // or unknown, or outdated
  std::string obstacle;    // for people: why a new pod could not start
  bool postponed = false;  // its pod is left as it is while the node's driver is rolled back or being reverted

  bool can_be_replaced() const { return need == Need::outdated && obstacle.empty() && !postponed; }
  /// Such a pod has changed nothing on the host, so it goes without a slot.
  bool has_never_started() const { return pod && pod->phase == Phase::pending; }
  bool needs_slot() const { return need == Need::outdated && !postponed && !has_never_started(); }
  bool is_ready() const { return need == Need::none && pod && pod->ready; }
};

struct OperandNeeds {
  /// All is empty unless gpufleet manages the operands.
  explicit OperandNeeds(const NodeFacts& facts);

  /// Whether something needs a slot, even if an obstacle keeps it from being done.
  bool need_slot() const;
  /// Whether the watches do not yet tell that.
  bool are_unknown() const;
  /// Whether every pod that the node can have is current and ready.
  bool are_met() const;
  /// For people: why a slot would be of no use. Empty if something could be done in one.
  std::string obstacle() const;

  std::vector<NodeOperand> operands;  // the toolkit first, since the others need it
  std::string layout;                 // asked for, not yet given to the MIG manager, and there is one
  std::string not_queued;             // for people: why something that is wanted does not even queue the node
};

bool has_mig_manager(const NodeFacts& facts);
/// Whether the node's driver pod is ready, or it is not meant to have one.
bool has_working_driver(const NodeFacts& facts);
/// For people: why a node whose driver stays may not ask for a slot for these needs. Empty if it may.
std::string why_ineligible(const NodeFacts& facts, const OperandNeeds& needs);
/// For people: "its toolkit pod is of an older revision". Empty if nothing needs a slot.
std::string describe(const OperandNeeds& needs);

}  // namespace gpufleet::rules
