#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A driver with a conflict, a bad spec or autoUpgrade off starts nothing. Its nodes say why themselves.
Answer driver_upgrades(const Question& question) {
  const DriverView& driver = question.driver.view();
  return driver.why_no_upgrades.empty() && driver.policy.auto_upgrade ? Answer{} : Answer{Answer::Kind::unknown};
}

}  // namespace gpufleet::rules::admission::gate
