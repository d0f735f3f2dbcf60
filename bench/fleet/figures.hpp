#pragma once

#include <array>
#include <vector>

#include "base/json.hpp"
#include "base/time.hpp"

namespace gpufleet::bench {

/// In the order in which they run.
inline constexpr std::array<std::string_view, 8> phase_names{"onboarding", "heartbeats", "idle",     "join",
                                                             "upgrade",    "in-place",   "conflict", "cold-start"};

struct Contestant {
  std::string name;
  std::string command;  // a shell command, to which the kubeconfig and address flags are added
  std::string crds;     // empty: the chart's
  bool nudged = false;
};

struct Settings {
  int nodes = 200;
  int parallel = 0;  // maxParallelUpgrades
  std::vector<std::string> phases;
  Duration limit = std::chrono::minutes(30);  // for one phase
  Duration idle = std::chrono::seconds(20);
};

/// Wall time ends when the phase's goal is seen. CPU and requests go on until the controller stops writing.
struct PhaseFigures {
  std::string phase;
  std::string problem;  // why it did not finish
  std::size_t nodes = 0;
  double wall_seconds = 0;
  double cpu_seconds = 0;
  double peak_mib = 0;  // since the controller started
  std::size_t requests = 0;
  std::size_t peak_cordoned = 0;
  std::map<std::string, int> requests_by_kind;
  std::map<std::string, double> details;
};

struct Run {
  Contestant contestant;
  std::vector<PhaseFigures> phases;
  std::string problem;  // what ended it early

  const PhaseFigures* find(std::string_view phase) const;
};

/// Takes one controller through the phases on a cluster of its own.
Run measure(const Contestant& contestant, const Settings& settings);

std::string table_of(const Settings& settings, const std::vector<Run>& runs);
Json json_of(const Settings& settings, const std::vector<Run>& runs);
std::string chart_of(const Settings& settings, const std::vector<Run>& runs);

/// "38 ms", "12.4 s".
std::string seconds_text(double seconds);
/// The fleet, the budget, and who was nudged.
std::string conditions_of(const Settings& settings, const std::vector<Run>& runs);

}  // namespace gpufleet::bench
