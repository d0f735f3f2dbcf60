#include "lab/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <future>
#include <thread>

#include "base/process.hpp"
#include "lab/scratch.hpp"

namespace gpufleet::lab {
namespace {

/// For an empty path it opens nothing, which spawn takes for /dev/null.
Descriptor open_stream(const std::filesystem::path& file, int flags) {
  if (file.empty()) return Descriptor(null_device);
  Descriptor opened(open(file.c_str(), flags | O_CLOEXEC, 0600));
  if (opened.get() < 0) throw Failure(fmt::format("cannot open {}: {}", file.string(), std::strerror(errno)));
  return opened;
}

/// The kernel kills a child when the thread that spawned it ends, so each child gets a thread that outlives it.
Result<pid_t> spawn_from_own_thread(const Arguments& argv, const SpawnOptions& options) {
  std::promise<Result<pid_t>> promise;
  auto spawned = promise.get_future();
  std::thread([&, result = std::move(promise)]() mutable {
    const Result<pid_t> child = spawn(argv, options);
    result.set_value(child);
    siginfo_t ending;
    while (child && waitid(P_PID, *child, &ending, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
  }).detach();
  return spawned.get();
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
  const std::string& program = launch_.argv.front();
  if (!find_program(program)) {
    throw Failure(program + " is not on PATH; `make test` and `make demo` install what the lab needs");
  }
  constexpr int append = O_WRONLY | O_CREAT | O_APPEND;
  const Descriptor input = open_stream(launch_.input, O_RDONLY);
  const Descriptor output = open_stream(launch_.output, append);
  const Descriptor errors = open_stream(launch_.errors.empty() ? launch_.output : launch_.errors, append);
  // In a group of its own, since Ctrl-C is for this program, which decides the order of the shutdown.
  const auto child = spawn_from_own_thread(launch_.argv, {.environment = launch_.environment,
                                                          .files = {input.get(), output.get(), errors.get()},
                                                          .working_dir = launch_.working_dir,
                                                          .group = ProcessGroup::own,
                                                          .dies_with_thread = true});
  if (!child) throw Failure(fmt::format("cannot start {}: {}", program, child.error()));
  pid_ = *child;
  exit_code_.reset();
}

void Process::signal(int number) {
  if (running()) ::kill(pid_, number);
}

void Process::kill() {
  if (!running()) return;
  ::kill(-pid_, SIGKILL);
  exit_code_ = reap(pid_).shell_code();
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
  if (exit_code_) return exit_code_;
  if (const auto ended = reap_if_ended(pid_)) exit_code_ = ended->shell_code();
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
