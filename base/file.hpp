#pragma once

#include <filesystem>
#include <string>

#include "base/result.hpp"

namespace gpufleet {

inline constexpr std::size_t max_file_bytes = std::size_t{16} << 20;

/// The bytes of a file, or of standard input for "-".
Result<std::string> read_file(const std::filesystem::path& file);

}  // namespace gpufleet
