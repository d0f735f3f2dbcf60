#include <fmt/format.h>

#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A policy's maxUnavailable, over all its drivers.
Answer policy_max_unavailable(const Question& question, const Node& next) {
  const PolicyState& state = question.under;
  if (!state.unavailable_allowed) return {};
  if (fits_max_unavailable(next, question.chosen.slots_used(state), question.chosen.unavailable(state),
                           *state.unavailable_allowed))
    return {};
  return {Answer::Kind::full,
          {BlockReason::budget,
           fmt::format("the policy's maxUnavailable of {} is reached, counting cordoned, NotReady and upgrading "
                       "nodes of all its drivers",
                       state.policy.max_unavailable.value().text())}};
}

}  // namespace gpufleet::rules::admission::gate
