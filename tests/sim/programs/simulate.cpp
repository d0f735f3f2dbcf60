// Runs a range of seeds on every core and sums up what they exercised, or replays one seed with its trace.

#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "base/json.hpp"
#include "base/process.hpp"
#include "tests/sim/simulator.hpp"

namespace {

using gpufleet::Json;
using gpufleet::sim::Simulator;
using gpufleet::sim::Tally;

constexpr const char* usage =
    "usage: simulate [--seeds COUNT] [--first SEED] [--jobs PROCESSES] [--seconds LIMIT]\n"
    "       simulate --replay SEED\n";
constexpr int failures_to_list = 200;
constexpr int tally_descriptor = 3;  // where a worker writes its tally, as JSON

using Options = std::map<std::string, std::uint64_t, std::less<>>;

bool read_options(Options& options, const std::vector<std::string_view>& arguments) {
  for (std::size_t index = 0; index < arguments.size(); index += 2) {
    const auto option = options.find(arguments[index]);
    if (option == options.end() || index + 1 == arguments.size()) return false;
    const std::string_view text = arguments[index + 1];
    const auto [end, error] = std::from_chars(text.begin(), text.end(), option->second);
    if (error != std::errc{} || end != text.end()) return false;
  }
  return options["--jobs"] >= 1 && options["--jobs"] <= 1024;
}

/// Runs every seed that falls to this process.
Tally run_share(const Options& options, std::uint64_t job) {
  Simulator simulator;
  Tally tally;
  const auto started = std::chrono::steady_clock::now();
  const auto limit = std::chrono::seconds(options.at("--seconds"));
  int failures = 0;
  for (std::uint64_t index = job; index < options.at("--seeds"); index += options.at("--jobs")) {
    if (limit.count() > 0 && std::chrono::steady_clock::now() - started > limit) break;
    const std::uint64_t seed = options.at("--first") + index;
    const std::string violation = simulator.run(seed).violation;
    ++tally["seeds: run"];
    if (violation.empty()) continue;
    ++tally["seeds: failed"];
    ++tally["violated: " + violation.substr(0, violation.find(':'))];
    if (++failures == 1 && job == 0) {
      fmt::print("{}", simulator.explain(seed));
    } else if (failures <= failures_to_list) {
      fmt::print("seed {}: {}\n", seed, violation);
    }
    std::fflush(stdout);
  }
  tally["seeds: CPU milliseconds"] = std::clock() / (CLOCKS_PER_SEC / 1000);
  tally.insert(simulator.tally().begin(), simulator.tally().end());
  return tally;
}

/// Runs in each process that run_range starts. Workers are numbered from one.
int run_worker(const Options& options) {
  const std::string tally = Json(run_share(options, options.at("--worker") - 1)).dump();
  return dprintf(tally_descriptor, "%s", tally.c_str()) < 0 ? 1 : 0;
}

pid_t start_worker(Options options, std::uint64_t number, std::FILE* report) {
  options["--worker"] = number;
  std::vector<std::string> argv{std::filesystem::read_symlink("/proc/self/exe")};
  for (const auto& [flag, value] : options) argv.insert(argv.end(), {flag, std::to_string(value)});
  const auto child = gpufleet::spawn(
      argv, {.files = {gpufleet::null_device, STDOUT_FILENO, STDERR_FILENO, fileno(report)}, .dies_with_thread = true});
  if (!child) throw std::runtime_error(fmt::format("cannot start a process: {}", child.error()));
  return *child;
}

int run_range(const Options& options) {
  std::vector<std::pair<pid_t, std::FILE*>> jobs;
  for (std::uint64_t number = 1; number <= options.at("--jobs"); ++number) {
    std::FILE* report = std::tmpfile();
    if (report == nullptr) throw std::system_error(errno, std::generic_category(), "cannot make a temporary file");
    jobs.emplace_back(start_worker(options, number, report), report);
  }
  Tally total{{"seeds: failed", 0}};
  for (const auto& [child, report] : jobs) {
    gpufleet::reap(child);
    std::rewind(report);
    const Json tally = Json::parse(report, nullptr, false);
    if (!tally.is_object()) ++total["seeds: processes that crashed"];
    for (auto entry = tally.begin(); entry != tally.end(); ++entry) total[entry.key()] += entry->get<std::int64_t>();
  }
  for (const auto& [what, count] : total) fmt::print("{:>12}  {}\n", count, what);
  return total["seeds: failed"] + total["seeds: processes that crashed"] == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** arguments) try {
  Options options{{"--seeds", 1000}, {"--first", 1},  {"--jobs", std::max(1U, std::thread::hardware_concurrency())},
                  {"--seconds", 0},  {"--replay", 0}, {"--worker", 0}};
  if (!read_options(options, {arguments + 1, arguments + count})) {
    std::fputs(usage, stderr);
    return 2;
  }
  if (options["--worker"] != 0) return run_worker(options);
  if (options["--replay"] == 0) return run_range(options);
  Simulator simulator;
  fmt::print("{}", simulator.explain(options["--replay"], SIZE_MAX));
  return simulator.run(options["--replay"]).violation.empty() ? 0 : 1;
} catch (const std::exception& fault) {
  std::fprintf(stderr, "simulate: %s\n", fault.what());
  return 1;
}
