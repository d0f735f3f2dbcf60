#pragma once

// What people see. Each page is drawn from the value that `-o json` prints, so the two cannot disagree.

#include "base/time.hpp"
#include "cli/common/page.hpp"

namespace gpufleet::cli {

Page status_page(const Json& status, const Terminal& terminal, WallTime now);
/// One line for each driver, for a log.
std::vector<std::string> status_lines(const Json& status);
Page explanation_page(const Json& node, const Terminal& terminal, WallTime now);
/// Long lists are cut short unless `everything` is set.
Page plan_page(const Json& plan, const Terminal& terminal, bool everything);

/// The value as "json" or "yaml", ending in a newline.
std::string serialise(const Json& value, std::string_view format);

}  // namespace gpufleet::cli
