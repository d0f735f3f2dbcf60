#include "lab/scratch.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <sstream>

#include "base/process.hpp"
#include "lab/wait.hpp"

namespace gpufleet::lab {
namespace {

Failure system_failure(const std::string& what) {
  return Failure{fmt::format("{}: {}", what, std::generic_category().message(errno))};
}

/// No handler runs on SIGKILL, so a shell outside our session and process tree removes the folder once a pipe from us
/// closes. Its pause lets our children die first. Returns our end of the pipe.
Descriptor start_remover(const std::string& folder) {
  auto ends = open_pipe();
  if (!ends) throw Failure(fmt::format("cannot make a pipe: {}", ends.error()));
  const char* script = R"(exec 3<&0; (read -r _ <&3; [ ! -e "$0" ] || { sleep 1; rm -rf -- "$0"; }) &)";
  const auto shell =
      spawn({"/bin/sh", "-c", script, folder},
            {.files = {ends->read_end.get(), null_device, null_device}, .group = ProcessGroup::own_session});
  if (!shell) throw Failure(fmt::format("cannot start /bin/sh: {}", shell.error()));
  reap(*shell);
  return std::move(ends->write_end);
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
  pipe_to_remover_ = start_remover(pattern);
}

ScratchDir::~ScratchDir() {
  std::error_code left_to_the_remover;
  std::filesystem::remove_all(path_, left_to_the_remover);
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
