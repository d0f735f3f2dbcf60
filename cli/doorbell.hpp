#pragma once

#include "cli/shutdown_waiter.hpp"

namespace gpufleet::cli {

using Doorbell = ShutdownWaiter;  // the former name

}  // namespace gpufleet::cli
