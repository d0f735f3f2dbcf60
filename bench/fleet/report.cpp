#include <fmt/format.h>

#include <thread>

#include "bench/fleet/figures.hpp"
#include "lab/scratch.hpp"

namespace gpufleet::bench {
namespace {

std::string processor_name() {
  const std::string info = lab::read_file("/proc/cpuinfo");
  const auto key = info.find("model name");
  if (key == std::string::npos) return "unknown";
  const auto start = info.find(": ", key) + 2;
  return info.substr(start, info.find('\n', start) - start);
}

std::string remarks_on(const PhaseFigures& figures) {
  std::vector<std::string> remarks;
  if (!figures.problem.empty()) remarks.emplace_back("NOT FINISHED");
  for (const auto& [name, value] : figures.details) remarks.push_back(fmt::format("{}={:.4g}", name, value));
  return fmt::format("{}", fmt::join(remarks, " "));
}

Json json_of_phase(const PhaseFigures& figures) {
  Json phase{{"phase", figures.phase},
             {"finished", figures.problem.empty()},
             {"nodes", figures.nodes},
             {"wall_seconds", figures.wall_seconds},
             {"cpu_seconds", figures.cpu_seconds},
             {"peak_mib", figures.peak_mib},
             {"requests", figures.requests},
             {"requests_by_kind", figures.requests_by_kind},
             {"peak_cordoned", figures.peak_cordoned}};
  for (const auto& [name, value] : figures.details) phase[name] = value;
  return phase;
}

}  // namespace

std::string seconds_text(double seconds) {
  if (seconds < 0.01) return fmt::format("{:.1f} ms", seconds * 1000);
  return seconds < 1 ? fmt::format("{:.0f} ms", seconds * 1000) : fmt::format("{:.1f} s", seconds);
}

std::string conditions_of(const Settings& settings, const std::vector<Run>& runs) {
  std::string text = fmt::format("{} nodes, maxParallelUpgrades {}, {} cores shared with the control plane.",
                                 settings.nodes, settings.parallel, std::thread::hardware_concurrency());
  for (const auto& run : runs) {
    if (run.contestant.nudged)
      text += fmt::format(" {} is woken twice a second to defeat its timer.", run.contestant.name);
  }
  return text;
}

std::string table_of(const Settings& settings, const std::vector<Run>& runs) {
  constexpr const char* row = "{:<12}{:<{}}{:>10}{:>10}{:>10}{:>10}{:>10}{:>10}  {}";
  std::size_t width = std::string_view("controller").size();
  for (const auto& run : runs) width = std::max(width, run.contestant.name.size());

  std::string table = conditions_of(settings, runs) + "\n\n";
  const auto add = [&table](const std::string& line) {
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  };
  add(fmt::format(row, "phase", "controller", width, "wall", "CPU", "peak MiB", "requests", "per node", "cordoned",
                  ""));
  for (const auto& phase : settings.phases) {
    for (const auto& run : runs) {
      const PhaseFigures* figures = run.find(phase);
      if (figures == nullptr) continue;
      add(fmt::format(
          row, phase, run.contestant.name, width, seconds_text(figures->wall_seconds),
          seconds_text(figures->cpu_seconds), fmt::format("{:.0f}", figures->peak_mib), figures->requests,
          fmt::format("{:.2f}", static_cast<double>(figures->requests) / static_cast<double>(figures->nodes)),
          figures->peak_cordoned, remarks_on(*figures)));
    }
  }
  return table;
}

Json json_of(const Settings& settings, const std::vector<Run>& runs) {
  Json report{{"nodes", settings.nodes},
              {"max_parallel_upgrades", settings.parallel},
              {"machine", {{"processor", processor_name()}, {"cores", std::thread::hardware_concurrency()}}},
              {"controllers", Json::array()}};
  for (const auto& run : runs) {
    Json entry{{"name", run.contestant.name}, {"nudged", run.contestant.nudged}, {"phases", Json::array()}};
    if (!run.problem.empty()) entry["problem"] = run.problem;
    for (const auto& figures : run.phases) entry["phases"].push_back(json_of_phase(figures));
    report["controllers"].push_back(std::move(entry));
  }
  return report;
}

}  // namespace gpufleet::bench
