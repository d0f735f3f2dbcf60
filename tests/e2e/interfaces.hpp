#pragma once

// What users write scripts, values files, manifests and dashboards against, as one line for each thing.

#include "lab/lab.hpp"

namespace gpufleet::e2e {

/// "flag COMMAND --NAME", with its default and its choices, from the help of every subcommand.
lab::NameSet flags_of(const std::string& program);
/// "value PATH", and "field PLURAL/VERSION PATH TYPE" with a further line for each default and allowed value.
lab::NameSet values_and_fields_of(const std::filesystem::path& chart);
/// "json COMMAND PATH TYPE", for all but nulls.
lab::NameSet json_fields_of(const std::string& command, const Json& output);
/// "metric NAME TYPE" and "metric NAME{LABEL}", from a scrape.
lab::NameSet metrics_of(const std::string& scrape);

}  // namespace gpufleet::e2e
