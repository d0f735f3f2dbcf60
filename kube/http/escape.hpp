#pragma once

#include <string>
#include <string_view>

namespace gpufleet::kube {

/// Percent-encodes text for one segment of a path or one value of a query.
std::string escape(std::string_view text);

}  // namespace gpufleet::kube
