#pragma once

#include "lab/process.hpp"

namespace gpufleet::lab {

struct ControllerSpec {
  Arguments flags;                   // besides the kubeconfig and the two addresses
  StringMap environment;             // OPERATOR_NAMESPACE is set unless it is here
  Arguments command;                 // empty: LabOptions::controller
  std::filesystem::path kubeconfig;  // empty: Lab::controller_kubeconfig
};

struct HttpAnswer {
  int status = 0;  // zero: no answer
  std::string body;
};

/// A GET over plain HTTP from a loopback port.
HttpAnswer http_get(int port, const std::string& path);

/// A controller under test, with ports of its own. They stay the same when it is restarted.
class Controller : public Process {
 public:
  Controller(const ControllerSpec& spec, const std::filesystem::path& log_file);

  int metrics_port() const { return metrics_port_; }
  int health_port() const { return health_port_; }
  /// For "/healthz" or "/readyz".
  HttpAnswer probe(const std::string& path) const { return http_get(health_port_, path); }
  std::string metrics() const { return http_get(metrics_port_, "/metrics").body; }
  /// The sum of the series of this name that have these labels, or nothing if there is none.
  std::optional<double> metric(const std::string& name, const StringMap& labels = {}) const;
  /// The lines of its log that report an exception or a failed check, which the controller itself survives.
  std::vector<std::string> internal_errors() const;

 private:
  Controller(const ControllerSpec& spec, const std::filesystem::path& log_file, int metrics_port, int health_port);

  int metrics_port_;
  int health_port_;
};

}  // namespace gpufleet::lab
