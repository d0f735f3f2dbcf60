#include "rules/admission/selection.hpp"

#include "base/check.hpp"

namespace gpufleet::rules::admission {

void Selection::add(const DriverState& driver, const Node& node) {
  check(nodes_.insert(&node).second, "a node is chosen once");
  Added& own = added_[&driver];
  ++own.slots;
  if (!driver.budget.entries().at(node.uid).unavailable()) ++own.unavailable;
  for (const PolicyState* state : driver.policies) {
    Added& shared = added_[state];
    if (!state->usage.in_flight.contains(node.uid)) ++shared.slots;
    if (!state->usage.unavailable.contains(node.uid)) ++shared.unavailable;
    if (const auto& topology = state->policy.topology) {
      ActiveDomains& domains = domains_.try_emplace(state, state->usage.domains).first->second;
      ++domains[std::string(node.labels.get(topology->key))];
    }
  }
}

Selection::Added Selection::added_to(const void* driver_or_policy) const {
  const auto found = added_.find(driver_or_policy);
  return found == added_.end() ? Added{} : found->second;
}

std::int64_t Selection::slots_used(const DriverState& driver) const {
  return driver.budget.counts().slots_used + added_to(&driver).slots;
}

std::int64_t Selection::unavailable(const DriverState& driver) const {
  return driver.budget.counts().unavailable + added_to(&driver).unavailable;
}

std::int64_t Selection::slots_used(const PolicyState& policy) const {
  return std::ssize(policy.usage.in_flight) + added_to(&policy).slots;
}

std::int64_t Selection::unavailable(const PolicyState& policy) const {
  return std::ssize(policy.usage.unavailable) + added_to(&policy).unavailable;
}

DomainLimit Selection::domain_limit(const PolicyState& policy) const {
  const auto found = domains_.find(&policy);
  return {found == domains_.end() ? &policy.usage.domains : &found->second, policy.policy.topology.value().max_domains};
}

}  // namespace gpufleet::rules::admission
