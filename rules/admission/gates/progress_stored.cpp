#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A new leader works out from the stored size of a rollout how many nodes a stage has had.
Answer progress_stored(const Question& question) {
  const DriverRollout& state = question.rollout();
  if (rollout::stage_size_is_stored(state.progress, state.stored, question.stage_inputs())) return {};
  return {Answer::Kind::storing};
}

}  // namespace gpufleet::rules::admission::gate
