#pragma once

#include <compare>

#include "rules/model/labels.hpp"

namespace gpufleet::rules {

/// What a node runs. As the key of a pool, the parts that do not matter to that pool are empty.
struct Platform {
  std::string os_id;
  std::string os_version;
  std::string kernel;
  std::string rhcos;

  static Platform of_node(const Labels& labels);
  static Platform from_text(std::string_view text);
  std::string text() const;  // stored in annotation::platform
  bool known() const { return !os_id.empty() && !os_version.empty(); }
  std::string os_tag() const;  // "ubuntu22.04", "rhel9"
  /// Whether a node is known to run something that a pool with this key cannot serve.
  bool excludes(const Platform& node) const;
  auto operator<=>(const Platform&) const = default;
};

}  // namespace gpufleet::rules
