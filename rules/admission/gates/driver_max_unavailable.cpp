#include <fmt/format.h>

#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A driver's upgradePolicy.maxUnavailable.
Answer driver_max_unavailable(const Question& question, const Node& next) {
  const DriverState& driver = question.driver;
  if (fits_max_unavailable(next, question.chosen.slots_used(driver), question.chosen.unavailable(driver),
                           driver.budget.unavailable_allowed()))
    return {};
  return {Answer::Kind::full,
          {BlockReason::budget,
           fmt::format("waiting for a slot: driver {} is at its maxUnavailable of {}, counting cordoned, NotReady and "
                       "upgrading nodes",
                       driver.view().id, driver.view().policy.max_unavailable.text())}};
}

}  // namespace gpufleet::rules::admission::gate
