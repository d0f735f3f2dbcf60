#pragma once

#include <optional>
#include <vector>

#include "base/json.hpp"
#include "base/time.hpp"

namespace gpufleet::kube {

/// A kubeconfig's `exec` section: a program that prints a credential.
struct ExecPlugin {
  std::string api_version;
  std::string command;
  std::vector<std::string> arguments;
  StringMap environment;
  std::string install_hint;
  std::string interactive_mode;  // Never, IfAvailable or Always
  Json cluster;                  // null unless the plugin asks to be told
};

struct ExecCredential {
  std::string token;
  std::string certificate;
  std::string key;
  std::optional<WallTime> expires;
};

Result<ExecCredential> run_exec_plugin(const ExecPlugin& plugin, const std::string& authority);

}  // namespace gpufleet::kube
