#pragma once

#include "base/time.hpp"
#include "rules/model/selector.hpp"

namespace gpufleet::rules {

/// A number of nodes, or a percentage of them.
struct Share {
  std::int64_t value = 0;
  bool percent = false;

  static Result<Share> parse(const Json& int_or_percent);
  std::int64_t of(std::int64_t total) const { return percent ? (value * total + 99) / 100 : value; }  // rounds up
  std::string text() const { return std::to_string(value) + (percent ? "%" : ""); }
  bool operator==(const Share&) const = default;
};

struct EvictionPolicy {
  bool force = false;
  bool delete_empty_dir = false;
  Duration timeout = std::chrono::seconds(300);  // zero: no limit
  bool operator==(const EvictionPolicy&) const = default;
};

struct UpgradePolicy {
  bool auto_upgrade = false;
  std::int64_t max_parallel = 1;  // zero: no limit
  Share max_unavailable{25, true};
  std::optional<Selector> wait_for;  // unset if waitForCompletion.podSelector is empty
  Duration wait_timeout{};           // zero: no limit
  EvictionPolicy pod_deletion;
  bool drain_enabled = false;
  EvictionPolicy drain;
  Selector drain_selector;
  bool operator==(const UpgradePolicy&) const = default;
};

}  // namespace gpufleet::rules
