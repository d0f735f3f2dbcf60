#include <fmt/format.h>

#include <algorithm>

#include "rules/model/names.hpp"
#include "rules/upgrade/states/states.hpp"

namespace gpufleet::rules {
namespace {

struct ValidationCheck {
  enum class Outcome { passed, pods_unread, waiting };
  Outcome outcome;
  std::string reason;  // what it is waiting for
};

bool has_ready_validator(const NodeFacts& facts) {
  return std::any_of(facts.pods.begin(), facts.pods.end(), [](const PodPtr& pod) {
    return pod->role == Pod::Role::validator && pod->ready && !pod->deleting;
  });
}

ValidationCheck check_validation(NodeUpgrade& upgrade) {
  using Outcome = ValidationCheck::Outcome;
  const Assignment& assignment = upgrade.facts.assignment;
  if (!upgrade.driver_pod.is_as_wanted()) return {Outcome::waiting, upgrade.driver_pod.waiting_for()};
  if (upgrade.driver_pod.is_unmanaged() || !assignment.pool) return {Outcome::passed};
  if (assignment.has_validator && !has_ready_validator(upgrade.facts)) {
    return {Outcome::waiting, fmt::format("waiting for a ready {} pod", validator_app)};
  }

  const std::vector<Selector>& site_checks = upgrade.driver.limits.validation;
  if (site_checks.empty()) return {Outcome::passed};
  upgrade.step.read = PodRead::fresh;
  if (!upgrade.context.read_error.empty()) return {Outcome::waiting, upgrade.read_failure()};
  const auto* workloads = upgrade.context.workloads;
  if (workloads == nullptr) return {Outcome::pods_unread};
  for (const Selector& selector : site_checks) {
    upgrade.step.follow = std::none_of(workloads->begin(), workloads->end(), [&](const WorkloadPtr& pod) {
      return pod->ready && !pod->deleting && selector.matches(pod->labels);
    });
    if (upgrade.step.follow) {
      return {Outcome::waiting, fmt::format("waiting for a ready pod that matches {}", selector.text())};
    }
  }
  return {Outcome::passed};
}

}  // namespace

bool passes_validation(NodeUpgrade& upgrade) {
  return check_validation(upgrade).outcome == ValidationCheck::Outcome::passed;
}

UpgradeState validate_driver(NodeUpgrade& upgrade) {
  const DriverPodState& driver = upgrade.driver_pod;
  if (!driver.is_unmanaged() && driver.is_stale()) {
    // Its present driver is not validated, so it cannot simply go back into service.
    const std::string obstacle = driver.why_no_new_pod();
    return obstacle.empty() ? UpgradeState::pod_restart : upgrade.fail(UpgradeRecord::Failure::restart, obstacle);
  }
  if (driver.is_current() && gated_pod(upgrade.facts)) return UpgradeState::pod_restart;
  if (driver.is_current()) upgrade.accept_pod();
  const ValidationCheck found = check_validation(upgrade);
  if (found.outcome == ValidationCheck::Outcome::passed) return UpgradeState::uncordon;
  if (found.outcome == ValidationCheck::Outcome::pods_unread) return UpgradeState::validation;
  const Duration timeout = upgrade.driver.limits.validation_timeout;
  if (upgrade.timed_out(upgrade.start_time(annotation::validation_started), timeout)) {
    return upgrade.fail(UpgradeRecord::Failure::validation,
                        fmt::format("after {}, {}", format_duration(timeout), found.reason));
  }
  upgrade.edit.set_reason(found.reason);
  return UpgradeState::validation;
}

UpgradeState return_to_service(NodeUpgrade& upgrade) {
  upgrade.uncordon();
  const PodPtr& pod = upgrade.driver_pod.pod();
  const bool served = !upgrade.driver_pod.is_unmanaged() && upgrade.facts.assignment.pool;
  const char* manner =
      upgrade.record.mode == UpgradeRecord::Mode::in_place ? "restarted in place, with no eviction" : "is ready";
  upgrade.step.event = served && pod
                           ? Event{false, "DriverUpgraded", fmt::format("driver {} {}", pod->image, manner)}
                           : Event{false, "DriverUpgradeEnded", "no driver is to be installed on the node any more"};
  return served && upgrade.driver.policy.auto_upgrade ? UpgradeState::done : UpgradeState::none;
}

}  // namespace gpufleet::rules
