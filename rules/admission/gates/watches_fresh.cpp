#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A watch that is behind may hide a node that is unavailable.
Answer watches_fresh(const Question& question) {
  return question.moment.watches_fresh ? Answer{} : Answer{Answer::Kind::unknown};
}

}  // namespace gpufleet::rules::admission::gate
