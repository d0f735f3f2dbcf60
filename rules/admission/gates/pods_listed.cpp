#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A policy that looks at workloads waits until it has them all.
Answer pods_listed(const Question& question) {
  if (question.moment.workloads_fresh || !question.policy().needs_workloads()) return {};
  return {Answer::Kind::unknown, {BlockReason::protected_workload, "the pods of all namespaces are not yet listed"}};
}

}  // namespace gpufleet::rules::admission::gate
