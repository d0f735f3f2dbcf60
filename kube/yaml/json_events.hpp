#pragma once

#include <yaml-cpp/eventhandler.h>

#include <string_view>

namespace gpufleet::kube {

/// Gives the handler the events that yaml-cpp would for JSON objects or arrays, but as they are read.
/// Returns false if the text is anything else, by when the handler may have had some events.
bool read_as_json(std::string_view text, YAML::EventHandler& handler);

}  // namespace gpufleet::kube
