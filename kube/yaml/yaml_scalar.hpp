#pragma once

#include "base/json.hpp"

namespace gpufleet::kube {

/// What kubectl makes of an unquoted scalar. It follows YAML 1.1: `on` is true, and 0755 is octal.
Json plain_scalar(const std::string& text);

}  // namespace gpufleet::kube
