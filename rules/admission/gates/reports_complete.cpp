#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// Counts and order need every node of every driver that shares the policy.
Answer reports_complete(const Question& question) {
  return question.under.complete ? Answer{} : Answer{Answer::Kind::unknown};
}

}  // namespace gpufleet::rules::admission::gate
