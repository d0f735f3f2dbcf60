#include "rules/takeover/node_requeued.hpp"

#include "rules/model/names.hpp"

namespace gpufleet::rules {

bool was_requeued_by_hand(const Node& node) {
  const UpgradeState state = node.upgrade_state();
  return node.unschedulable && node.annotations.has(annotation::upgrade) &&
         (state == UpgradeState::required || state == UpgradeState::none);
}

}  // namespace gpufleet::rules
