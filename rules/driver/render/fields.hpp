#pragma once

// The fields of both kinds and their types. What has passed check_fields can be read without further care.

#include "rules/driver/driver.hpp"

namespace gpufleet::rules::rendering {

// A description of fields looks like the value that it describes. A key that ends in "!" is required, the key "*"
// stands for every key, and a string names a type or lists the choices, as in "auto|open".
const Json& nvidia_driver_fields();   // but for upgradePolicy and nodeSelector, which spoil no pod
const Json& cluster_policy_fields();  // but for upgradePolicy and vgpuManager
const Json& vgpu_manager_fields();
const Json& upgrade_policy_fields();

/// Fails on the first wrong value, and adds to the driver's unknown_fields. Null counts as absent.
Result<void> check_fields(const Json& value, const Json& fields, const std::string& path, Driver& driver);
Result<void> check_labels(const Json& labels, const std::string& path);

/// The string members of an object.
StringMap string_map(const Json& object);

}  // namespace gpufleet::rules::rendering
