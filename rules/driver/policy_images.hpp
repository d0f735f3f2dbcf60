#pragma once

// The images of a ClusterPolicy's sections that name none. As upstream does, the controller takes them from its
// environment. An NVIDIADriver never uses them.

#include <array>

#include "base/json.hpp"

namespace gpufleet::rules {

namespace image_variable {
inline constexpr const char* driver = "DRIVER_IMAGE";
inline constexpr const char* gds = "GDS_IMAGE";
inline constexpr const char* gdrcopy = "GDRCOPY_IMAGE";
inline constexpr const char* vgpu_manager = "VGPU_MANAGER_IMAGE";
inline constexpr std::array all{driver, gds, gdrcopy, vgpu_manager};
}  // namespace image_variable

/// By variable. No value is empty.
using PolicyImages = StringMap;

/// A DaemonSet records each variable that it was rendered from, since the command line cannot see the controller's.
inline std::string image_annotation(const std::string& variable) {
  return "gpufleet.io/" + variable;
}

}  // namespace gpufleet::rules
