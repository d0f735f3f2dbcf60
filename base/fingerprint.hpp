#pragma once

#include <string>
#include <string_view>

namespace gpufleet {

/// 64-bit FNV-1a as 16 hex digits. It is stored in annotations, so it must never change.
std::string fingerprint(std::string_view text);

}  // namespace gpufleet
