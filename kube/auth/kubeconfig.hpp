#pragma once

#include "kube/auth/config.hpp"
#include "kube/yaml/documents.hpp"

namespace gpufleet::kube {

/// Merges kubeconfig documents, of which there is at least one; the first to define a name wins.
/// It opens no file and runs no plugin.
Result<Config> resolve_kubeconfig(const std::vector<Document>& documents, std::string context);

}  // namespace gpufleet::kube
