#include <fmt/format.h>

#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A policy's failure.maxFailedNodes.
Answer halt(const Question& question) {
  if (!question.halted()) return {};
  const DriverView& driver = question.driver.view();
  const rollout::RolloutProgress& progress = question.rollout().progress;
  const char* remedy = progress.roll_back ? "it rolls back if there is a template that every node ran"
                                          : "change the driver's spec, or raise the limit, to go on";
  return {
      Answer::Kind::failed,
      {BlockReason::halted, fmt::format("failed nodes of driver {} on version {} reached the maxFailedNodes of {}; {}",
                                        driver.id, driver.version, progress.halted_at, remedy)}};
}

}  // namespace gpufleet::rules::admission::gate
