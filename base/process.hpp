#pragma once

// The one way to start another program.

#include <sys/types.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/json.hpp"
#include "base/result.hpp"

namespace gpufleet {

/// In SpawnOptions::files, it stands for /dev/null.
inline constexpr int null_device = -1;

enum class ProcessGroup { ours, own, own_session };

struct SpawnOptions {
  StringMap environment;  // added to ours
  /// Ours that become the child's descriptors 0, 1, 2 and so on. It inherits no other.
  std::vector<int> files{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  std::filesystem::path working_dir;  // empty: ours
  ProcessGroup group = ProcessGroup::ours;
  bool dies_with_thread = false;  // the kernel kills the child when the calling thread ends
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  // the one that ended it, if any

  /// As a shell reports it: 128 plus the number of a signal.
  int shell_code() const { return signal != 0 ? 128 + signal : code; }
};

struct Pipe {
  Descriptor read_end;
  Descriptor write_end;
};

Result<Pipe> open_pipe();

/// The program of this name on PATH. A name with a slash is taken for a path, whether or not it exists.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// Starts a program, with no shell and no blocked signals. The error is the system's, such as "Permission denied".
/// The caller must reap the child with one of the two functions below.
Result<pid_t> spawn(std::vector<std::string> argv, SpawnOptions options = {});

ExitStatus reap(pid_t child);
/// Nothing while the child runs.
std::optional<ExitStatus> reap_if_ended(pid_t child);

}  // namespace gpufleet
