#pragma once

#include "kube/http/transport.hpp"
#include "kube/model/api_error.hpp"

namespace gpufleet::kube {

/// For a response that is not ok.
ApiError error_of(const Response& response);

}  // namespace gpufleet::kube
