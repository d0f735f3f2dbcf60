#pragma once

#include <unordered_set>

#include "rules/admission/driver_state.hpp"

namespace gpufleet::rules::admission {

/// The nodes that one admission has chosen so far. It gives each count as it will be once they have started.
class Selection {
 public:
  void add(const DriverState& driver, const Node& node);
  bool contains(const Node& node) const { return nodes_.contains(&node); }

  std::int64_t slots_used(const DriverState& driver) const;
  std::int64_t unavailable(const DriverState& driver) const;
  std::int64_t slots_used(const PolicyState& policy) const;
  std::int64_t unavailable(const PolicyState& policy) const;
  /// For a policy with a topology.
  DomainLimit domain_limit(const PolicyState& policy) const;

 private:
  struct Added {
    std::int64_t slots = 0;
    std::int64_t unavailable = 0;
  };

  Added added_to(const void* driver_or_policy) const;

  std::unordered_set<const Node*> nodes_;
  std::map<const void*, Added> added_;
  std::map<const PolicyState*, ActiveDomains> domains_;  // with those that were active before
};

}  // namespace gpufleet::rules::admission
