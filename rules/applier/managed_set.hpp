#pragma once

#include "rules/model/objects.hpp"
#include "rules/model/selector.hpp"

namespace gpufleet::rules {

/// Objects that belong together, such as all that one pool's pods need. Several sets may hold the same object.
struct ManagedSet {
  std::shared_ptr<const Manifests> objects;
  /// If set, objects with these labels are deleted when no set holds them. Otherwise their owner references remove
  /// them.
  std::optional<Selector> prune;
};

struct ApplyOutcome {
  enum class State { pending, applied, refused };
  State state = State::pending;
  std::string refusal;
  bool operator==(const ApplyOutcome&) const = default;
};

}  // namespace gpufleet::rules
