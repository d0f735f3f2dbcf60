#include "kube/http/transport.hpp"
#include "kube/model/resource.hpp"

#include <fmt/format.h>

namespace gpufleet::kube {

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    const bool plain = (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
                       byte == '-' || byte == '.' || byte == '_' || byte == '~';
    if (plain) {
      escaped += byte;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return escaped;
}

std::string Resource::path(std::string_view namespace_name, std::string_view name) const {
  std::string text = fmt::format("/{}/{}/", api_version == "v1" ? "api" : "apis", api_version);
  if (namespaced && !namespace_name.empty()) text += fmt::format("namespaces/{}/", escape(namespace_name));
  text += plural;
  if (!name.empty()) text += "/" + escape(name);
  return text;
}

}  // namespace gpufleet::kube
