#pragma once

#include "kube/http/transport.hpp"

namespace gpufleet::kube {

/// Sends one request and waits, retrying as Retry-After asks. Not for the transport's own thread.
Response call(Transport& transport, const Request& request);

}  // namespace gpufleet::kube
