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

/// Ordered by id: every NVIDIADriver, or the ClusterPolicy's driver alone, or none. A DriverIndex is a place in it.
using DriversInForce = std::vector<DriverInForce>;

/// `before` is the same driver as it was last read, or null.
DriverInForce put_in_force(Driver driver, const DriverInForce* before);

std::optional<DriverIndex> find_driver(const DriversInForce& drivers, std::string_view id);
/// The same, but not a later driver that has taken the name.
std::optional<DriverIndex> find_driver(const DriversInForce& drivers, std::string_view id, std::string_view uid);

}  // namespace gpufleet::rules
