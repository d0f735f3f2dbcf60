#pragma once

// Which operands run on which kind of GPU node. Each operand's DaemonSet selects on its deploy label.

#include <span>

#include "rules/model/cluster_settings.hpp"
#include "rules/model/views.hpp"

namespace gpufleet::rules {

struct DeployLabel {
  std::string_view key;
  unsigned on;  // one bit for each value of Operands

  bool is_for(Operands operands) const;
};

std::span<const DeployLabel> deploy_labels();

/// The operands of a GPU node.
Operands operands_of(const Labels& labels, const ClusterSettings& settings);
/// Whether such a node gets this deploy label.
bool deploys(Operands operands, std::string_view deploy_label);

}  // namespace gpufleet::rules
