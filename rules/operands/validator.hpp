#pragma once

#include "rules/model/objects.hpp"
#include "rules/model/selector.hpp"

namespace gpufleet::rules {

/// A DaemonSet of validator pods, which tells on which nodes one is to be waited for.
class ValidatorSet {
 public:
  explicit ValidatorSet(const Object& daemon_set);
  static bool is_one(const Object& daemon_set);

  /// A label that the driver manager has paused counts as the value that it will get back.
  bool selects(const Labels& node) const;
  bool operator==(const ValidatorSet&) const = default;

 private:
  StringMap node_selector_;
  std::vector<Selector> affinity_terms_;  // one must match, if there are any
};

}  // namespace gpufleet::rules
