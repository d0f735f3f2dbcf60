#include "rules/model/platform.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {

Platform Platform::of_node(const Labels& labels) {
  return {std::string(labels.get(label::os_id)), std::string(labels.get(label::os_version)),
          std::string(labels.get(label::kernel)), std::string(labels.get(label::rhcos_version))};
}

Platform Platform::from_text(std::string_view text) {
  Platform platform;
  for (std::string* part : {&platform.os_id, &platform.os_version, &platform.kernel, &platform.rhcos}) {
    *part = text.substr(0, text.find('/'));
    text.remove_prefix(std::min(text.size(), part->size() + 1));
  }
  return platform;
}

std::string Platform::text() const {
  std::string joined = fmt::format("{}/{}/{}/{}", os_id, os_version, kernel, rhcos);
  joined.erase(joined.find_last_not_of('/') + 1);
  return joined;
}

std::string Platform::os_tag() const {
  const bool major_only = os_id == "rhel" || os_id == "rocky" || os_id == "ol";
  return os_id + os_version.substr(0, major_only ? os_version.find('.') : std::string::npos);
}

bool Platform::excludes(const Platform& node) const {
  const auto differ = [](const std::string& a, const std::string& b) { return !a.empty() && !b.empty() && a != b; };
  return (known() && node.known() && os_tag() != node.os_tag()) || differ(kernel, node.kernel) ||
         differ(rhcos, node.rhcos);
}

}  // namespace gpufleet::rules
