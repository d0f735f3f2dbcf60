#include <fmt/format.h>

#include <fstream>
#include <sstream>

#include "bench/fleet/figures.hpp"
#include "lab/flags.hpp"
#include "lab/lab.hpp"

namespace gpufleet::bench {
namespace {

constexpr const char* usage = R"(Usage: fleet_bench [OPTION...] [NAME=COMMAND...]
Measures each controller on a real control plane of its own, with simulated kubelets. With none named, it measures the
gpufleet beside this program. A COMMAND gets --kubeconfig, the metrics and probe addresses, and OPERATOR_NAMESPACE.
Phases: onboarding, heartbeats, idle, join, upgrade, in-place, conflict, cold-start.

  fleet_bench --nodes 200 --nudge upstream --crds upstream=DIR 'gpufleet=build/gpufleet run' upstream=./gpu-operator)";

struct Plan {
  Settings settings{.phases = {phase_names.begin(), phase_names.end()}};
  std::vector<Contestant> contestants;
  std::filesystem::path output = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "bench-results/fleet";
};

std::pair<std::string, std::string> name_and_value(const std::string& text) {
  const auto equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    throw lab::Failure(fmt::format("'{}' is not of the form NAME=VALUE", text));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::vector<std::string> phases_in(const std::string& list) {
  lab::NameSet asked;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) asked.insert(item);
  std::vector<std::string> phases;
  for (const auto name : phase_names) {
    if (asked.erase(std::string(name)) > 0) phases.emplace_back(name);
  }
  if (phases.empty() || !asked.empty()) throw lab::Failure(fmt::format("choose from {}", fmt::join(phase_names, ",")));
  return phases;
}

Contestant& contestant_named(Plan& plan, const std::string& name) {
  for (auto& contestant : plan.contestants) {
    if (contestant.name == name) return contestant;
  }
  throw lab::Failure(fmt::format("no controller is named '{}'", name));
}

Plan plan_from(int argc, char** argv) {
  Plan plan;
  Settings& settings = plan.settings;
  lab::Names nudged;
  StringMap crds;
  using Text = const std::string&;
  const auto seconds = [](Text text) { return std::chrono::seconds(lab::whole_number(text, 1, 86400)); };
  const auto commands = lab::parse_flags(
      argc, argv, usage,
      {{"nodes", "N", "GPU nodes (default 200)",
        [&](Text text) { settings.nodes = lab::whole_number(text, 1, 20000); }},
       {"parallel", "N", "maxParallelUpgrades (default: a twentieth of the nodes)",
        [&](Text text) { settings.parallel = lab::whole_number(text, 1, 20000); }},
       {"phases", "A,B", "the phases to report (default: all); onboarding always runs",
        [&](Text text) { settings.phases = phases_in(text); }},
       {"nudge", "NAME", "wake this controller twice a second while it installs or upgrades",
        [&](Text text) { nudged.push_back(text); }},
       {"crds", "NAME=DIR", "this controller's CRDs (default: the chart's)",
        [&](Text text) { crds.insert(name_and_value(text)); }},
       {"limit", "SECONDS", "give up on a wait after this long (default 1800)",
        [&](Text text) { settings.limit = seconds(text); }},
       {"idle", "SECONDS", "the length of the idle phase (default 20)",
        [&](Text text) { settings.idle = seconds(text); }},
       {"output", "PATH", "write PATH.json and PATH.svg (default: bench-results/fleet beside this program)",
        [&](Text text) { plan.output = text; }}});

  if (settings.parallel == 0) settings.parallel = std::max(1, settings.nodes / 20);
  for (const auto& text : commands) {
    const auto named = name_and_value(text);
    plan.contestants.push_back({named.first, named.second});
  }
  if (commands.empty()) {
    setenv("GPUFLEET_PROGRAM", lab::gpufleet_program().c_str(), 1);  // spares quoting the path for the shell
    plan.contestants.push_back({"gpufleet", R"("$GPUFLEET_PROGRAM" run)"});
  }
  for (const auto& name : nudged) contestant_named(plan, name).nudged = true;
  for (const auto& [name, folder] : crds) {
    if (!std::filesystem::exists(folder)) throw lab::Failure("there is no folder " + folder);
    contestant_named(plan, name).crds = folder;
  }
  return plan;
}

void save(const std::string& file, const std::string& content) {
  std::ofstream stream(file);
  if (!(stream << content << std::flush)) throw lab::Failure("cannot write " + file);
}

int run_plan(const Plan& plan) {
  const std::string output = plan.output;
  if (plan.output.has_parent_path()) std::filesystem::create_directories(plan.output.parent_path());
  if (!std::ofstream(output + ".json", std::ios::app)) throw lab::Failure("cannot write " + output + ".json");
  std::vector<Run> runs;
  for (const auto& contestant : plan.contestants) {
    runs.push_back(measure(contestant, plan.settings));
    // After each, so that an interrupted run keeps what it has.
    save(output + ".json", json_of(plan.settings, runs).dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
    save(output + ".svg", chart_of(plan.settings, runs));
  }
  fmt::print("{0}\nWrote {1}.json and {1}.svg\n", table_of(plan.settings, runs), output);
  return std::all_of(runs.begin(), runs.end(), [](const Run& run) { return run.problem.empty(); }) ? 0 : 1;
}

}  // namespace
}  // namespace gpufleet::bench

int main(int argc, char** argv) {
  int failure_code = 2;
  try {
    const auto plan = gpufleet::bench::plan_from(argc, argv);
    failure_code = 1;
    return gpufleet::bench::run_plan(plan);
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "fleet_bench: %s\n", problem.what());
    return failure_code;
  }
}
