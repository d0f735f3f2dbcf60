#include "rules/model/node.hpp"

#include "rules/model/names.hpp"

namespace gpufleet::rules {

NodeAnnotations::NodeAnnotations(Labels annotations) : Labels(std::move(annotations)) {
  const std::string_view stored = get(annotation::upgrade);
  if (stored.empty()) return;
  if (auto record = UpgradeRecord::parse(stored)) upgrade_record_ = std::make_shared<UpgradeRecord>(std::move(*record));
}

UpgradeState Node::upgrade_state() const {
  return upgrade_state_from(labels.get(label::upgrade_state));
}

const UpgradeRecord& upgrade_record_of(const Node& node) {
  static const UpgradeRecord empty;
  const UpgradeRecord* record = node.annotations.upgrade_record();
  return record != nullptr ? *record : empty;
}

}  // namespace gpufleet::rules
