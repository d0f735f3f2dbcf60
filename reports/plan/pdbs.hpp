#pragma once

#include "base/json.hpp"
#include "rules/model/pod.hpp"

namespace gpufleet::reports {

/// A PodDisruptionBudget that now allows fewer disruptions than some evictions need.
struct PdbInTheWay {
  enum class Effect {
    slows,     // its pods go only as fast as their replacements become ready
    blocks,    // it allows no disruption
    overlaps,  // it shares a pod with another, and the API refuses to evict such a pod
  };

  std::string name;  // "namespace/name"
  std::int64_t disruptions_allowed = 0;
  Effect effect = Effect::slows;
  std::vector<rules::WorkloadPtr> pods;
  std::vector<std::string> nodes;  // of those pods, in name order
};

/// `pdbs` is an array of the objects as they are served.
std::vector<PdbInTheWay> pdbs_in_the_way(const Json& pdbs, const std::vector<rules::WorkloadPtr>& evicted);

}  // namespace gpufleet::reports
