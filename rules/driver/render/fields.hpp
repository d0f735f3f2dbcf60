#pragma once

// The fields of NVIDIADriver and ClusterPolicy, and their types.
// A value that has passed check_fields can be read with no more checks of its type.

#include "rules/driver/driver.hpp"

namespace gpufleet::rules::rendering {

// A description of fields looks like the value that it describes. A key that ends in "!" is required, the key "*"
// stands for every key, and a string names a type or lists the choices, as in "auto|open".
// The type "retired" takes any value, with a warning.
// upgradePolicy, nodeSelector and vgpuManager are checked apart, so that a mistake in them does not stop the driver's
// pods from being rendered.
const Json& nvidia_driver_fields();
const Json& cluster_policy_fields();
const Json& vgpu_manager_fields();
const Json& upgrade_policy_fields();

/// Fails on the first wrong value, and adds to the driver's unknown_fields. Null counts as absent.
Result<void> check_fields(const Json& value, const Json& fields, const std::string& path, Driver& driver);
Result<void> check_labels(const Json& labels, const std::string& path);

/// The string members of an object.
StringMap string_map(const Json& object);

}  // namespace gpufleet::rules::rendering
