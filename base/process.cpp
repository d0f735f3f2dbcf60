#include "base/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <sstream>
#include <system_error>

#include "base/check.hpp"

namespace gpufleet {
namespace {

Failure errno_failure(int number) {
  return failure(std::generic_category().message(number));
}

std::vector<std::string> environment_with(const StringMap& additions) {
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view entry = *inherited;
    if (!additions.contains(entry.substr(0, entry.find('=')))) entries.emplace_back(entry);
  }
  for (const auto& [name, value] : additions) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> c_strings(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The next two run between fork and exec, so they must not allocate. When they fail, errno says why.

/// Makes files[N] descriptor N, and closes all others.
bool renumber_files(std::vector<int>& files) {
  const int count = static_cast<int>(files.size());
  // Copies come first, since one file may have the number that another is to get.
  for (int& file : files) {
    file = fcntl(file == null_device ? open("/dev/null", O_RDWR | O_CLOEXEC) : file, F_DUPFD_CLOEXEC, count);
  }
  for (int number = 0; number < count; ++number) {
    // A standard stream that is closed here stays closed in the child.
    if (files[number] < 0 && number <= STDERR_FILENO) {
      close(number);
    } else if (dup2(files[number], number) < 0) {
      return false;
    }
  }
  closefrom(count);
  return true;
}

bool prepare_child(const SpawnOptions& options, pid_t parent) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  if (options.group == ProcessGroup::own && setpgid(0, 0) != 0) return false;
  if (options.group == ProcessGroup::own_session && setsid() < 0) return false;
  if (options.dies_with_thread && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) return false;
  return options.working_dir.empty() || chdir(options.working_dir.c_str()) == 0;
}

std::optional<ExitStatus> wait_for_child(pid_t child, int flags) {
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, flags)) == 0) return std::nullopt;
  return WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)} : ExitStatus{.code = WEXITSTATUS(status)};
}

}  // namespace

Result<Pipe> open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno_failure(errno);
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return std::filesystem::absolute(name);
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path != nullptr ? search_path : "/bin:/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto file = std::filesystem::path(folder) / name;
    if (access(file.c_str(), X_OK) == 0 && !std::filesystem::is_directory(file)) return std::filesystem::absolute(file);
  }
  return std::nullopt;
}

// posix_spawn would be shorter, but cannot ask for the child to die with its parent.
Result<pid_t> spawn(std::vector<std::string> argv, SpawnOptions options) {
  check(!argv.empty(), "a command names its program");
  const auto program = find_program(argv.front());
  if (!program) return errno_failure(ENOENT);
  std::vector<std::string> variables = environment_with(options.environment);
  const std::vector<char*> argument_pointers = c_strings(argv);
  const std::vector<char*> variable_pointers = c_strings(variables);

  // A child that fails writes its errno here. An exec that succeeds closes the pipe.
  auto report = open_pipe();
  if (!report) return failure(report.error());
  int report_end = report->write_end.get();
  options.files.push_back(report_end);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return errno_failure(errno);
  if (child == 0) {
    if (prepare_child(options, parent) && renumber_files(options.files)) {
      report_end = static_cast<int>(options.files.size()) - 1;
      fcntl(report_end, F_SETFD, FD_CLOEXEC);
      execve(program->c_str(), argument_pointers.data(), variable_pointers.data());
    }
    const int cause = errno;
    [[maybe_unused]] const ssize_t written = write(report_end, &cause, sizeof cause);
    _exit(127);
  }
  report->write_end.close();
  int reported = 0;
  if (TEMP_FAILURE_RETRY(read(report->read_end.get(), &reported, sizeof reported)) <= 0) return child;
  reap(child);
  return errno_failure(reported);
}

ExitStatus reap(pid_t child) {
  return wait_for_child(child, 0).value();
}

std::optional<ExitStatus> reap_if_ended(pid_t child) {
  return wait_for_child(child, WNOHANG);
}

}  // namespace gpufleet
