#include "lab/scratch.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <random>
#include <sstream>

#include "lab/wait.hpp"

namespace gpufleet::lab {
namespace {

Failure system_failure(const std::string& what) {
  return Failure{fmt::format("{}: {}", what, std::generic_category().message(errno))};
}

/// No handler runs on SIGKILL, so a shell outside our session and process tree waits for a pipe from us to close.
/// Its pause lets our children die first. Returns our end of the pipe.
int start_janitor(std::string folder) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("cannot make a pipe");
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  std::string shell = "/bin/sh";
  std::string flag = "-c";
  std::string script = R"(exec 3<&0; (read -r _ <&3; [ ! -e "$0" ] || { sleep 1; rm -rf -- "$0"; }) &)";
  const std::array<char*, 5> argv{shell.data(), flag.data(), script.data(), folder.data(), nullptr};
  pid_t pid = 0;
  errno = posix_spawn(&pid, shell.c_str(), &files, &attributes, argv.data(), environ);
  const bool started = errno == 0;
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (!started) throw system_failure("cannot start /bin/sh");
  close(ends[0]);
  waitpid(pid, nullptr, 0);
  return ends[1];
}

/// An abstract socket's name is a lock that the kernel drops when we end, so the socket is left open.
bool claim_port(int port) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[1], "gpufleet-lab-port-{}", port);
  const int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (bind(claim, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return true;
  close(claim);
  return false;
}

bool can_listen_on(int port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool bound = bind(probe, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  close(probe);
  return bound;
}

}  // namespace

ScratchDir::ScratchDir(const std::filesystem::path& parent) {
  std::string pattern = std::filesystem::absolute(parent) / "gpufleet-lab-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw system_failure("cannot make a folder in " + parent.string());
  path_ = pattern;
  lifeline_ = start_janitor(pattern);
}

ScratchDir::~ScratchDir() {
  std::error_code left_to_the_janitor;
  std::filesystem::remove_all(path_, left_to_the_janitor);
  close(lifeline_);
}

std::filesystem::path ScratchDir::write(const std::string& name, std::string_view content) const {
  auto file = path_ / name;
  const auto draft = path_ / (name + ".new");
  std::ofstream stream(draft, std::ios::binary);
  std::filesystem::permissions(draft, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  stream << content;
  stream.close();
  if (!stream) throw system_failure("cannot write " + file.string());
  std::filesystem::rename(draft, file);
  return file;
}

std::string read_file(const std::filesystem::path& file) {
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

int reserve_port() {
  // Below the kernel's range for outgoing connections, which could take a port while its server is down.
  std::uniform_int_distribution<int> ports(20000, 29999);
  std::random_device random;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const int port = ports(random);
    if (can_listen_on(port) && claim_port(port)) return port;
  }
  throw Failure("found no free loopback port from 20000 to 29999");
}

}  // namespace gpufleet::lab
