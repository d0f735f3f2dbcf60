#include "lab/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <sstream>
#include <thread>

#include "lab/scratch.hpp"

namespace gpufleet::lab {
namespace {

std::string find_program(const std::string& name) {
  const auto runnable = [](const std::filesystem::path& file) {
    return access(file.c_str(), X_OK) == 0 && !std::filesystem::is_directory(file);
  };
  if (name.find('/') != std::string::npos) {
    if (runnable(name)) return std::filesystem::absolute(name);
    throw Failure(name + " is not a program");
  }
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path != nullptr ? search_path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto file = std::filesystem::path(folder) / name;
    if (runnable(file)) return std::filesystem::absolute(file);
  }
  throw Failure(name + " is not on PATH; `make test` and `make demo` install what the lab needs");
}

Arguments environment_with(const StringMap& additions) {
  Arguments entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!additions.contains(text.substr(0, text.find('=')))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : additions) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> c_strings(Arguments& texts) {
  std::vector<char*> pointers;
  for (auto& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

bool redirect(int stream, const std::filesystem::path& file, int flags) {
  const int opened = open(file.empty() ? "/dev/null" : file.c_str(), flags | O_CLOEXEC, 0600);
  return opened >= 0 && dup2(opened, stream) >= 0;
}

/// Runs between fork and exec, so it must not allocate.
[[noreturn]] void become(const char* program, char** argv, char** environment, const Launch& launch, pid_t parent) {
  constexpr int append = O_WRONLY | O_CREAT | O_APPEND;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  setpgid(0, 0);  // Ctrl-C is for the parent, which decides the order of the shutdown
  const bool ready = prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
                     redirect(STDIN_FILENO, launch.input, O_RDONLY) && redirect(STDOUT_FILENO, launch.output, append) &&
                     redirect(STDERR_FILENO, launch.errors.empty() ? launch.output : launch.errors, append) &&
                     (launch.working_dir.empty() || chdir(launch.working_dir.c_str()) == 0);
  if (ready) {
    close_range(STDERR_FILENO + 1, ~0U, 0);
    execve(program, argv, environment);
  }
  _exit(127);
}

int code_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace

Process::Process(Launch launch) : launch_(std::move(launch)) {
  start();
}

Process::~Process() {
  kill();
}

void Process::start() {
  if (launch_.argv.empty()) throw Failure("the command is empty");
  const std::string program = find_program(launch_.argv.front());
  Arguments variables = environment_with(launch_.environment);
  auto argv = c_strings(launch_.argv);
  auto environment = c_strings(variables);

  // The kernel sends the death signal when the *thread* that forked ends, so each child has one that outlives it.
  std::promise<pid_t> promise;
  auto forked = promise.get_future();
  std::thread([&, result = std::move(promise), parent = getpid()]() mutable {
    const pid_t child = fork();
    if (child == 0) become(program.c_str(), argv.data(), environment.data(), launch_, parent);
    if (child > 0) setpgid(child, child);
    result.set_value(child);
    siginfo_t ending;
    while (child > 0 && waitid(P_PID, child, &ending, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
  }).detach();
  const pid_t child = forked.get();
  if (child < 0) throw Failure("cannot fork to start " + program);
  pid_ = child;
  exit_code_.reset();
}

void Process::signal(int number) {
  if (running()) ::kill(pid_, number);
}

void Process::kill() {
  if (!running()) return;
  ::kill(-pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  exit_code_ = code_of(status);
}

int Process::terminate() {
  signal(SIGTERM);
  return wait_for_exit();
}

void Process::restart() {
  kill();
  start();
}

std::optional<int> Process::exit_code() {
  int status = 0;
  if (!exit_code_ && waitpid(pid_, &status, WNOHANG) == pid_) exit_code_ = code_of(status);
  return exit_code_;
}

int Process::wait_for_exit(Duration patience) {
  wait_until(
      fmt::format("the end of `{}`", fmt::join(launch_.argv, " ")), [this] { return !running(); }, patience);
  return exit_code_.value_or(-1);
}

std::string Process::log() const {
  return read_file(launch_.output);
}

double Process::cpu_seconds() const {
  clockid_t clock = 0;
  timespec spent{};
  if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &spent) != 0) {
    throw Failure(launch_.argv.front() + " has ended, so its CPU time is unknown");
  }
  return static_cast<double>(spent.tv_sec) + static_cast<double>(spent.tv_nsec) / 1e9;
}

double Process::peak_memory_mib() const {
  constexpr std::string_view key = "VmHWM:";
  const std::string status = read_file(fmt::format("/proc/{}/status", pid_));
  const auto position = status.find(key);
  if (position == std::string::npos) throw Failure(launch_.argv.front() + " has ended, so its memory is unknown");
  return std::stod(status.substr(position + key.size())) / 1024;
}

Outcome run(const Arguments& argv, const RunOptions& options) {
  const ScratchDir dir;
  Process process({.argv = argv,
                   .environment = options.environment,
                   .output = dir.path() / "out",
                   .errors = dir.path() / "err",
                   .input = dir.write("in", options.input)});
  const int code = process.wait_for_exit(options.patience);
  return {code, process.log(), read_file(dir.path() / "err")};
}

}  // namespace gpufleet::lab
