#pragma once

#include "base/json.hpp"

namespace gpufleet::cli {

/// The value as "json" or "yaml", ending in a newline.
std::string serialise(const Json& value, std::string_view format);

}  // namespace gpufleet::cli
