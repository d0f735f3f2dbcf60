#pragma once

#include "rules/model/views.hpp"
#include "rules/rollout/policy.hpp"

namespace gpufleet::rules {

/// The strictest of what these RolloutPolicies ask of the driver's nodes. One that cannot be understood governs too.
RolloutLimits rollout_limits(const std::map<std::string, rollout::Policy>& policies, const std::string& driver);

}  // namespace gpufleet::rules
