#pragma once

#include "cli/probes.hpp"
#include "cli/service.hpp"
#include "cli/shutdown_waiter.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::cli {

/// Checks that the server answers and that the credentials may read nodes and the Lease. It waits, up to the startup
/// timeout, only for what time can cure. A signal ends it early, with success.
Result<void> check_server(const ServiceOptions& options, kube::Transport& transport, ShutdownWaiter& shutdown,
                          Probes& probes);

}  // namespace gpufleet::cli
