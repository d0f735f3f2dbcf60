#pragma once

#include "rules/plan/survey.hpp"

namespace gpufleet::rules::plan {

/// Who owns a node and why, what it runs and should run, and what it waits for, in the form of
/// `gpufleet explain -o json`. For a node that the survey does not list, it says that there is no GPU.
Json explain_node(const Survey& survey, const std::string& name, WallTime now);

}  // namespace gpufleet::rules::plan
