#pragma once

#include "rules/model/views.hpp"

namespace gpufleet::rules {

/// The strictest of what these RolloutPolicies ask of the driver's nodes. One that cannot be understood governs too.
RolloutLimits rollout_limits(const std::vector<ObjectPtr>& policies, const std::string& driver);

}  // namespace gpufleet::rules
