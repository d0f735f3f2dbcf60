#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A policy's stages[].approval.
Answer approval(const Question& question) {
  const auto hold = rollout::approval_hold(question.rollout().progress, question.stage_inputs());
  return hold && !question.halted() ? Answer{Answer::Kind::blocked, *hold} : Answer{};
}

}  // namespace gpufleet::rules::admission::gate
