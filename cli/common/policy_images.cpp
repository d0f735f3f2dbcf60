#include "cli/common/policy_images.hpp"

#include <cstdlib>

#include "base/text.hpp"

namespace gpufleet::cli {

rules::PolicyImages policy_images_from_environment() {
  rules::PolicyImages images;
  for (const char* variable : rules::image_variable::all) {
    const char* value = std::getenv(variable);
    if (value != nullptr && !trim(value).empty()) images[variable] = trim(value);
  }
  return images;
}

}  // namespace gpufleet::cli
