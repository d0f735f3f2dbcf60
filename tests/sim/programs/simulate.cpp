// Runs a range of seeds on every core and sums up what they exercised, or replays one seed with its trace.

#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <thread>

#include "base/json.hpp"
#include "tests/sim/simulator.hpp"

namespace {

using gpufleet::Json;
using gpufleet::sim::Simulator;
using gpufleet::sim::Tally;

constexpr const char* usage =
    "usage: simulate [--seeds COUNT] [--first SEED] [--jobs PROCESSES] [--seconds LIMIT]\n"
    "       simulate --replay SEED\n";
constexpr int failures_to_list = 200;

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

int run_range(const Options& options) {
  std::vector<std::pair<pid_t, std::FILE*>> jobs;
  for (std::uint64_t job = 0; job < options.at("--jobs"); ++job) {
    std::FILE* report = std::tmpfile();
    const pid_t child = report == nullptr ? -1 : fork();
    if (child < 0) {
      std::perror("simulate: cannot start a process");
      return 1;
    }
    if (child == 0) {
      fmt::print(report, "{}", Json(run_share(options, job)).dump());
      std::fflush(report);
      _exit(0);
    }
    jobs.emplace_back(child, report);
  }
  Tally total{{"seeds: failed", 0}};
  for (const auto& [child, report] : jobs) {
    waitpid(child, nullptr, 0);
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
  Options options{{"--seeds", 1000},
                  {"--first", 1},
                  {"--jobs", std::max(1U, std::thread::hardware_concurrency())},
                  {"--seconds", 0},
                  {"--replay", 0}};
  if (!read_options(options, {arguments + 1, arguments + count})) {
    std::fputs(usage, stderr);
    return 2;
  }
  if (options["--replay"] == 0) return run_range(options);
  Simulator simulator;
  fmt::print("{}", simulator.explain(options["--replay"], SIZE_MAX));
  return simulator.run(options["--replay"]).violation.empty() ? 0 : 1;
} catch (const std::exception& fault) {
  std::fprintf(stderr, "simulate: %s\n", fault.what());
  return 1;
}
