#pragma once

#include <optional>
#include <string>

namespace gpufleet::kube {

/// Spaces and line ends are skipped. Unset if the text is empty or no base64.
std::optional<std::string> from_base64(std::string text);

}  // namespace gpufleet::kube
