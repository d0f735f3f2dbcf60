#pragma once

// Forwards to base/, which new code includes directly.

#include "base/file.hpp"
#include "base/text.hpp"

namespace gpufleet::kube {

using gpufleet::one_line;
using gpufleet::trim;

}  // namespace gpufleet::kube
