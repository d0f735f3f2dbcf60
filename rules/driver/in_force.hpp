#pragma once

#include <optional>
#include <vector>

#include "rules/driver/driver.hpp"
#include "rules/model/pool_directory.hpp"

namespace gpufleet::rules {

/// A driver that serves nodes in the current mode.
struct DriverInForce {
  Driver driver;
  SpecHash spec_hash;     // of the last spec that could be read, if any
  bool can_claim = true;  // false if its selector or its name is malformed
  std::string problem;    // the first thing that is wrong with its spec
};

/// Every NVIDIADriver, or the ClusterPolicy's driver alone, or none.
class DriversInForce {
 public:
  DriversInForce() = default;
  DriversInForce(std::initializer_list<DriverInForce> drivers);

  DriverIndex add(DriverInForce driver);
  void remove(DriverIndex index);

  bool contains(DriverIndex index) const { return entries_.contains(index); }
  DriverInForce& operator[](DriverIndex index) { return entries_.at(index); }
  const DriverInForce& operator[](DriverIndex index) const { return entries_.at(index); }
  const std::map<std::string, DriverIndex, std::less<>>& by_id() const { return by_id_; }

 private:
  std::unordered_map<DriverIndex, DriverInForce> entries_;
  std::map<std::string, DriverIndex, std::less<>> by_id_;
  DriverIndex next_ = 0;
};

using DriverViews = std::unordered_map<DriverIndex, DriverViewPtr>;

/// `before` is the same driver as it was last read, or null.
DriverInForce put_in_force(Driver driver, const DriverInForce* before);

std::optional<DriverIndex> find_driver(const DriversInForce& drivers, std::string_view id);
/// The same, but not a later driver that has taken the name.
std::optional<DriverIndex> find_driver(const DriversInForce& drivers, std::string_view id, std::string_view uid);

}  // namespace gpufleet::rules
