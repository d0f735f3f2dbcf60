#pragma once

#include <csignal>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/json.hpp"
#include "lab/wait.hpp"

namespace gpufleet::lab {

using Arguments = std::vector<std::string>;

struct Launch {
  Arguments argv;                     // the first is looked up on PATH
  StringMap environment;              // added to ours
  std::filesystem::path output;       // standard output is appended here; empty: thrown away
  std::filesystem::path errors;       // standard error; empty: with the output
  std::filesystem::path input;        // empty: none
  std::filesystem::path working_dir;  // empty: ours
};

/// A child that cannot outlive this object, nor this program, however that ends.
class Process {
 public:
  explicit Process(Launch launch);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  void signal(int number);
  void pause() { signal(SIGSTOP); }
  void resume() { signal(SIGCONT); }
  /// SIGKILL, and waits.
  void kill();
  /// SIGTERM, and waits. Returns the exit code.
  int terminate();
  /// Kills it if it runs, and starts the same command again.
  void restart();

  /// Nothing while it runs; 128 plus the number if a signal ended it.
  std::optional<int> exit_code();
  bool running() { return !exit_code(); }
  int wait_for_exit(Duration patience = default_patience);

  int pid() const { return pid_; }
  /// All that it has written to its output file, over every restart.
  std::string log() const;
  double cpu_seconds() const;
  double peak_memory_mib() const;

 private:
  void start();

  Launch launch_;
  int pid_ = 0;
  std::optional<int> exit_code_;
};

struct Outcome {
  int exit_code = 0;
  std::string out;
  std::string err;
};

struct RunOptions {
  std::string input;
  StringMap environment;
  Duration patience = default_patience;
};

/// Runs a program to its end, with no shell. Throws only if it is not there or does not end in time.
Outcome run(const Arguments& argv, const RunOptions& options = {});

}  // namespace gpufleet::lab
