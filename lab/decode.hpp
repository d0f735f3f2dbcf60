#pragma once

#include <simdjson.h>

#include "lab/views.hpp"

namespace gpufleet::lab {

using Element = simdjson::dom::element;

/// The string at a JSON pointer, or "".
std::string text_in(Element root, std::string_view pointer);

NodeView node_view_of(Element node);
PodView pod_view_of(Element pod);

}  // namespace gpufleet::lab
