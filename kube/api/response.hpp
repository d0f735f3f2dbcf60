#pragma once

#include "kube/http/transport.hpp"
#include "kube/model/api_error.hpp"

namespace gpufleet::kube {

/// For a response that is not ok. Nothing else reads the Status in a response's body.
ApiError error_of(const Response& response);

/// For a caller that expects one kind of failure, such as not_found.
bool failed_with(const Response& response, ApiError::Kind kind);

/// The error's message, for a caller that has nothing to decide.
std::string describe(const Response& response);

}  // namespace gpufleet::kube
