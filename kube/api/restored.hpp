#pragma once

#include <functional>
#include <string>

namespace gpufleet::kube {

/// Told when a consistent read is older than what was known before it was sent. A server that lags cannot answer like
/// that, so etcd was restored from a backup, and nothing that was learnt from it holds any more.
using Restored = std::function<void(const std::string& evidence)>;

}  // namespace gpufleet::kube
