#include "rules/model/taint.hpp"

#include <fmt/format.h>
#include <algorithm>

namespace gpufleet::rules {

std::string Taint::text() const {
  return fmt::format("{}{}{}:{}", key, value.empty() ? "" : "=", value, effect());
}

const Toleration* toleration_of(const Tolerations& tolerations, const Taint& taint) {
  const auto found = std::find_if(tolerations.begin(), tolerations.end(), [&](const Toleration& toleration) {
    if (!toleration.effect.empty() && toleration.effect != taint.effect()) return false;
    if (!toleration.key.empty() && toleration.key != taint.key) return false;
    return toleration.any_value || toleration.value == taint.value;
  });
  return found != tolerations.end() ? &*found : nullptr;
}

const Tolerations& daemon_set_tolerations() {
  static const Tolerations added{{"node.kubernetes.io/not-ready", "", "NoExecute", true},
                                 {"node.kubernetes.io/unreachable", "", "NoExecute", true},
                                 {"node.kubernetes.io/disk-pressure", "", "NoSchedule", true},
                                 {"node.kubernetes.io/memory-pressure", "", "NoSchedule", true},
                                 {"node.kubernetes.io/pid-pressure", "", "NoSchedule", true},
                                 {"node.kubernetes.io/unschedulable", "", "NoSchedule", true}};
  return added;
}

}  // namespace gpufleet::rules
