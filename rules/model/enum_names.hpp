#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace gpufleet::rules {

/// The texts of an enumeration's values, in their order.
template <class Enum, std::size_t Count>
struct EnumNames {
  std::array<std::string_view, Count> names;

  constexpr std::string_view operator[](Enum value) const { return names.at(static_cast<std::size_t>(value)); }
  constexpr Enum parse(std::string_view name, Enum otherwise) const {
    const auto* found = std::find(names.begin(), names.end(), name);
    return found == names.end() ? otherwise : static_cast<Enum>(found - names.begin());
  }
};

}  // namespace gpufleet::rules
