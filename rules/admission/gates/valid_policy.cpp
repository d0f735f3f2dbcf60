#include "base/text.hpp"
#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A policy that cannot be understood starts nothing.
Answer valid_policy(const Question& question) {
  const std::optional<Error>& problem = question.policy().problem;
  if (!problem) return {};
  return {Answer::Kind::failed, {BlockReason::invalid_policy, abridge(problem->message())}};
}

}  // namespace gpufleet::rules::admission::gate
