#pragma once

#include "base/json.hpp"

namespace gpufleet::rules {

/// Whether a ServiceAccount, RBAC object, ConfigMap or SCC lacks something that was rendered for it. What others add
/// to maps does not count. Nor do owner references: one that is gone was removed by --cascade=orphan.
bool has_drifted(const Json& wanted, const Json& live);

}  // namespace gpufleet::rules
