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

  /// Null takes the driver away. Returns whether some claim may differ now, and must then be recorded again.
  bool set(DriverIndex position, const DriverInForce* driver);

  /// The drivers whose selectors match, by name: those that are not the default or, if there is none, the default.
  Claim claim(const Labels& labels) const;
  const std::string& name(DriverIndex position) const { return claimants_.at(position).name; }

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

  void add(DriverIndex position, Claimant claimant);
  void remove(DriverIndex position);
  const Claim& filed_under(std::string_view key, std::string_view value) const;
  std::string describe_conflict(const std::string& node) const;

  std::unordered_map<DriverIndex, Claimant> claimants_;
  std::map<std::string, DriverIndex> defaults_;       // by name
  std::map<std::string, const char*> reserved_keys_;  // by the name of the driver that selects on one
  Claim match_all_;
  /// Each selector is filed under one of its labels, so that a node costs a look-up for each key, not for each driver.
  std::map<std::string, std::map<std::string, Claim, std::less<>>, std::less<>> by_label_;
  std::map<std::string, Claim> conflicts_;                     // by node
  std::map<DriverIndex, std::set<std::string>> conflicts_of_;  // node names
};

}  // namespace gpufleet::rules
