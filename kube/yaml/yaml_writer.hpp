#pragma once

#include <string>

#include "base/json.hpp"

namespace gpufleet::kube {

/// One document, ending in a newline, which kubectl reads back as the same value.
std::string to_yaml(const Json& value);

}  // namespace gpufleet::kube
