#pragma once

#include <cstdint>

#include "base/check.hpp"

namespace gpufleet::rules {

/// Adds `sign` (+1 or -1) to the count of `key` in a map, and keeps no count of zero.
template <class Map>
void tally(Map& counts, const typename Map::key_type& key, int sign) {
  const std::int64_t count = counts[key] += sign;
  check(count >= 0, "only what was counted is taken away");
  if (count == 0) counts.erase(key);
}

}  // namespace gpufleet::rules
