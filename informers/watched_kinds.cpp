#include "informers/watched_kinds.hpp"

#include "kube/http/transport.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::informers {

std::string WatchedKind::selector() const {
  if (only_managed) return "labelSelector=" + kube::escape(std::string(rules::label::support) + "=true");
  return only_name.empty() ? "" : "fieldSelector=" + kube::escape("metadata.name=" + std::string(only_name));
}

}  // namespace gpufleet::informers
