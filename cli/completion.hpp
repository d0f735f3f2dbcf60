#pragma once

#include "cli/command.hpp"

namespace gpufleet::cli {

/// The script that teaches bash, zsh or fish to complete `commands`.
std::string completion_script(const std::string& shell, const std::vector<Command>& commands);

}  // namespace gpufleet::cli
