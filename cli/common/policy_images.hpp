#pragma once

#include "rules/driver/policy_images.hpp"

namespace gpufleet::cli {

/// Those that this process has.
rules::PolicyImages policy_images_from_environment();

}  // namespace gpufleet::cli
