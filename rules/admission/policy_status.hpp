#pragma once

#include "rules/admission/admit.hpp"

namespace gpufleet::rules::admission {

/// The status of a policy whose drivers' nodes have all reported, just after this admission.
rollout::PolicyStatus policy_status(const PolicyState& state, const Drivers& drivers, const Admission& admission,
                                    WallTime now);

}  // namespace gpufleet::rules::admission
