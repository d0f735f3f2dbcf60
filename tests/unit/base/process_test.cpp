#include "base/process.hpp"

#include <gtest/gtest.h>

#include <array>
#include <csignal>
#include <thread>

namespace gpufleet {
namespace {

std::string output_of_script(const std::string& script, SpawnOptions options = {}) {
  Pipe printed = open_pipe().value();
  options.files = {null_device, printed.write_end.get(), null_device, printed.write_end.get()};
  const pid_t child = spawn({"sh", "-c", script}, options).value();
  printed.write_end.close();
  std::string output;
  std::array<char, 256> chunk{};
  for (ssize_t size = 0; (size = read(printed.read_end.get(), chunk.data(), chunk.size())) > 0;) {
    output.append(chunk.data(), size);
  }
  reap(child);
  return output;
}

TEST(Spawn, TheChildGetsItsEnvironmentFolderAndFilesAndNoOthers) {
  EXPECT_EQ(output_of_script("cat; echo $HOME; pwd >&3", {.environment = {{"HOME", "x"}}, .working_dir = "/"}),
            "x\n/\n");
  const Descriptor inheritable(dup2(STDERR_FILENO, 100));
  EXPECT_EQ(output_of_script("test -e /proc/self/fd/100 || echo closed"), "closed\n");
}

TEST(Spawn, AnExitCodeIsToldFromASignal) {
  const ExitStatus exited = reap(spawn({"sh", "-c", "exit 3"}).value());
  EXPECT_EQ(exited.code, 3);
  EXPECT_EQ(exited.signal, 0);

  const pid_t sleeper = spawn({"sleep", "600"}, {.group = ProcessGroup::own}).value();
  EXPECT_EQ(getpgid(sleeper), sleeper);
  EXPECT_FALSE(reap_if_ended(sleeper));
  kill(sleeper, SIGKILL);
  EXPECT_EQ(reap(sleeper).shell_code(), 128 + SIGKILL);
}

TEST(Spawn, SignalsThatTheParentBlocksReachTheChild) {
  std::thread([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    EXPECT_EQ(reap(spawn({"sh", "-c", "kill -TERM $$"}).value()).signal, SIGTERM);
  }).join();
}

TEST(Spawn, AChildCanBeTiedToItsThread) {
  pid_t sleeper = 0;
  std::thread([&] { sleeper = spawn({"sleep", "600"}, {.dies_with_thread = true}).value(); }).join();
  EXPECT_EQ(reap(sleeper).signal, SIGKILL);
}

TEST(Spawn, AProgramThatCannotStartIsAnError) {
  EXPECT_EQ(spawn({"no-such-program"}).error().cause, "No such file or directory");
  EXPECT_EQ(spawn({"/dev/null"}).error().cause, "Permission denied");
  EXPECT_EQ(spawn({"true"}, {.working_dir = "/dev/null"}).error().cause, "Not a directory");
}

}  // namespace
}  // namespace gpufleet
