#include <fmt/format.h>

#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A driver's upgradePolicy.maxParallelUpgrades.
Answer max_parallel_upgrades(const Question& question, const Node& /*next*/) {
  const DriverView& driver = question.driver.view();
  const std::int64_t most = driver.policy.max_parallel;
  if (most == 0 || question.chosen.slots_used(question.driver) < most) return {};
  return {Answer::Kind::full,
          {BlockReason::budget,
           fmt::format("waiting for a slot: driver {} is at its maxParallelUpgrades of {}", driver.id, most)}};
}

}  // namespace gpufleet::rules::admission::gate
