#pragma once

#include <set>

#include "rules/driver/driver.hpp"

namespace gpufleet::rules {

/// Why ownership cannot be resolved. All is empty when it can.
struct OwnershipConflict {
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

/// Which NVIDIADrivers claim which GPU nodes.
class Ownership {
 public:
  /// Positions in the list of drivers.
  using Claim = std::vector<std::uint32_t>;

  Ownership() = default;
  /// The drivers are in name order.
  explicit Ownership(const std::vector<const Driver*>& drivers);

  /// The drivers whose selectors match: those that are not the default or, if there is none, the default.
  Claim claim(const Labels& labels) const;
  const std::string& name(std::uint32_t position) const { return claimants_[position].name; }
  bool is_default(std::uint32_t position) const { return claimants_[position].is_default; }
  /// Whether the other would make the same claims.
  bool same_rules(const Ownership& other) const { return claimants_ == other.claimants_; }

  /// Keeps track of the nodes with several claims. Returns whether the verdict may have changed.
  bool note(const std::string& node, const Claim& claim);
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

  void index(std::uint32_t position, const std::map<std::pair<std::string, std::string>, int>& uses);
  std::string describe_conflict(const std::string& node) const;

  std::vector<Claimant> claimants_;
  Claim defaults_;
  Claim match_all_;
  /// Each selector under one of its pairs, so that a node costs one look-up a distinct key, not one a driver.
  std::map<std::string, std::map<std::string, Claim, std::less<>>> by_label_;
  std::map<std::string, Claim> conflicts_;
  std::map<std::uint32_t, std::set<std::string>> conflicts_of_;
};

}  // namespace gpufleet::rules
