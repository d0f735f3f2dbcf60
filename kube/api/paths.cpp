#include <fmt/format.h>

#include "kube/http/escape.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::kube {

std::string Resource::path(std::string_view namespace_name, std::string_view name) const {
  std::string text = fmt::format("/{}/{}/", api_version == "v1" ? "api" : "apis", api_version);
  if (namespaced && !namespace_name.empty()) text += fmt::format("namespaces/{}/", escape(namespace_name));
  text += plural;
  if (!name.empty()) text += "/" + escape(name);
  return text;
}

}  // namespace gpufleet::kube
