#include "rules/takeover/node_in_flight.hpp"

namespace gpufleet::rules {

UpgradeRecord inherited_record(const std::string& driver, WallTime since) {
  return {.slot = driver, .mode = UpgradeRecord::Mode::requested, .since = since};
}

bool has_unrecorded_cordon(const Node& node) {
  return node.upgrade_state() == UpgradeState::cordon && node.unschedulable;
}

}  // namespace gpufleet::rules
