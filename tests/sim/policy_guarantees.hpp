#pragma once

#include "tests/sim/evidence.hpp"

namespace gpufleet::sim {

/// Checks each admission against every RolloutPolicy that covers its driver.
class PolicyGuarantees {
 public:
  PolicyGuarantees(Run& run, const Store& store, const Intents& intents)
      : run_(run), store_(store), intents_(intents) {}

  void admitted(const Evidence& known, const Version& node, const std::string& driver);
  /// Given the node as it was when it last held its slot.
  void released(const Version& node);

 private:
  struct Passage {
    std::string_view node;
    std::string driver;
    std::uint64_t version;  // for an admission, the controller's horizon
    Duration time;
  };

  void check(const Evidence& known, const std::string& name, const PolicyWish& policy, const Version& node,
             const std::string& driver);
  bool outside_window(const Evidence& known, const PolicyWish& policy) const;
  bool over_budget(const Evidence& known, const PolicyWish& policy, const Version& node) const;
  bool in_second_rack(const PolicyWish& policy, const Version& node) const;
  bool has_protected_pod(const Evidence& known, const Version& node) const;
  bool halted(const Evidence& known, const PolicyWish& policy, const Version& node, const std::string& driver) const;
  std::string_view broken_stage_rule(const Evidence& known, const std::string& name, const PolicyWish& policy,
                                     const std::string& driver) const;
  /// The edit that gave the driver its version, if the user has edited no driver or policy since. Else null.
  const Intent* undisturbed_rollout(const std::string& driver) const;

  Run& run_;
  const Store& store_;
  const Intents& intents_;
  std::vector<Passage> admissions_;
  std::vector<Passage> releases_;
};

}  // namespace gpufleet::sim
