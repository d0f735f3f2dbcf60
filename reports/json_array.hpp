#pragma once

#include <vector>

#include "base/json.hpp"

namespace gpufleet::reports {

/// A JSON array with what `convert` makes of each item.
template <class Item, class Convert>
Json json_array(const std::vector<Item>& items, Convert convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

}  // namespace gpufleet::reports
