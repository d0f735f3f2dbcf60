#include "cli/common/serialise.hpp"

#include "kube/yaml/documents.hpp"
#include "kube/yaml/yaml_writer.hpp"

namespace gpufleet::cli {

std::string serialise(const Json& value, std::string_view format) {
  return format == "yaml" ? kube::to_yaml(value) : value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace gpufleet::cli
