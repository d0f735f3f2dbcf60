#pragma once

#include <spdlog/formatter.h>

#include "base/result.hpp"

namespace gpufleet::cli {

/// One line for each message, whatever it holds: a JSON object with ts, level and msg, or plain text.
std::unique_ptr<spdlog::formatter> make_log_formatter(bool json);

/// A name, or a number as upstream's --zap-log-level takes it.
Result<spdlog::level::level_enum> parse_log_level(const std::string& text);

/// Points the default logger at standard error.
void start_logging(spdlog::level::level_enum level, bool json);

}  // namespace gpufleet::cli
