#pragma once

#include <filesystem>

#include "base/result.hpp"

namespace gpufleet::kube {

inline constexpr std::size_t max_file_bytes = std::size_t{16} << 20;

/// The bytes of a file, or of standard input for "-".
Result<std::string> read_file(const std::filesystem::path& file);

/// UTF-8 with no byte order mark and with LF line ends, from UTF-8 or UTF-16. The error starts with a line number.
Result<std::string> normalise_text(std::string_view bytes);

std::string_view trim(std::string_view text);

/// Text from elsewhere, made fit for a message: no control characters, and cut short.
std::string one_line(std::string_view text, std::size_t limit = 600);

}  // namespace gpufleet::kube
