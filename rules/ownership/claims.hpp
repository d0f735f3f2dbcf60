#pragma once

#include <set>

#include "rules/driver/in_force.hpp"

namespace gpufleet::rules {

/// Why ownership cannot be resolved. All is empty when it can.
struct OwnershipConflict {
  /// Which nodes' owner labels may not be written.
  enum class Freeze {
    none,
    existing_owners,  // two drivers match a node
    all_owners,       // several defaults, or a reserved selector key
  };
  Freeze freeze = Freeze::none;
  std::string message;
  StringMap involved;  // each driver's own message
  bool operator==(const OwnershipConflict&) const = default;
};

/// Which NVIDIADrivers claim which GPU nodes, and where their claims conflict.
class Claims {
 public:
  using Claim = std::vector<DriverIndex>;

  Claims() = default;
  explicit Claims(const DriversInForce& drivers);

  /// The drivers whose selectors match: those that are not the default or, if there is none, the default.
  Claim claim(const Labels& labels) const;
  const std::string& name(DriverIndex position) const { return claimants_[position].name; }
  /// Whether the other would make the same claims.
  bool same_rules(const Claims& other) const { return claimants_ == other.claimants_; }

  /// Keeps track of the nodes with several claims. Returns whether `conflict` may now answer differently.
  bool record(const std::string& node, const Claim& claim);
  OwnershipConflict conflict() const;
  std::size_t conflicting_nodes() const { return conflicts_.size(); }

 private:
  struct Claimant {
    std::string name;
    bool is_default = false;
    bool takes_nodes = true;
    StringMap selector;
    bool operator==(const Claimant&) const = default;
  };

  void index(DriverIndex position, const std::map<std::pair<std::string, std::string>, int>& uses);
  std::string describe_conflict(const std::string& node) const;

  std::vector<Claimant> claimants_;
  Claim defaults_;
  Claim match_all_;
  /// Each selector is filed under one of its labels, so that a node costs a look-up for each key, not for each driver.
  std::map<std::string, std::map<std::string, Claim, std::less<>>> by_label_;
  std::map<std::string, Claim> conflicts_;                     // by node
  std::map<DriverIndex, std::set<std::string>> conflicts_of_;  // node names
};

}  // namespace gpufleet::rules
