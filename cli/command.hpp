#pragma once

// Subcommands describe themselves as data. Only main.cpp includes CLI11, which is slow to compile.

#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace gpufleet::cli {

struct Option {
  std::string names;  // "-f,--filename", or a bare name for a positional argument
  std::string help;
  std::variant<std::string*, bool*, int*, std::vector<std::string>*> target;
  bool required = false;
  std::vector<std::string> choices;
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Option> options;  // their targets are kept alive by `run`
  std::function<int()> run;     // returns the exit code
};

inline constexpr int exit_failed = 1;  // it could not do its work
inline constexpr int exit_usage = 2;
inline constexpr int exit_stopped = 3;  // a rollout has stopped, or a plan has a conflict or problem
inline constexpr int exit_timed_out = 4;

const char* version();

/// A subcommand's file defines one of these, at namespace scope, to be listed.
struct Registration {
  explicit Registration(Command (*make)()) noexcept { all().push_back(make); }
  static std::vector<Command (*)()>& all() {
    static std::vector<Command (*)()> makers;
    return makers;
  }
};

}  // namespace gpufleet::cli
