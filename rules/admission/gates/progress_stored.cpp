#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A stage starts no node until the policy's status has the rollout's size. A new leader needs that to work out how
/// many nodes the stage has had.
Answer progress_stored(const Question& question) {
  const DriverRollout& state = question.rollout();
  if (rollout::stage_size_is_stored(state.progress, state.stored, question.stage_inputs())) return {};
  return {Answer::Kind::storing};
}

}  // namespace gpufleet::rules::admission::gate
