#pragma once

#include "kube/transport.hpp"
#include "rules/objects.hpp"

namespace gpufleet::kube {

struct Resource {
  std::string_view api_version;
  std::string_view kind;
  std::string_view plural;
  bool namespaced = false;

  /// The collection, or one object in it. The namespace counts only for a namespaced kind; empty means all.
  std::string path(std::string_view namespace_name = {}, std::string_view name = {}) const;
};

inline constexpr Resource nodes{"v1", "Node", "nodes"};
inline constexpr Resource pods{"v1", "Pod", "pods", true};
inline constexpr Resource events{"v1", "Event", "events", true};
inline constexpr Resource leases{"coordination.k8s.io/v1", "Lease", "leases", true};

Resource resource_of(rules::Kind kind);

}  // namespace gpufleet::kube
