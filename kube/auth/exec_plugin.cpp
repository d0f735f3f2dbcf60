#include "kube/auth/exec_plugin.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "kube/yaml/text.hpp"

namespace gpufleet::kube {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_plugin_output = std::size_t{1} << 20;

std::string to_base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

std::vector<std::string> plugin_environment(const ExecPlugin& plugin, const std::string& authority, bool interactive) {
  Json spec{{"interactive", interactive}};
  if (!plugin.cluster.is_null()) {
    spec["cluster"] = plugin.cluster;
    if (!authority.empty()) spec["cluster"]["certificate-authority-data"] = to_base64(authority);
  }
  StringMap added = plugin.environment;
  added["KUBERNETES_EXEC_INFO"] =
      to_text({{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view entry = *inherited;
    if (!added.contains(entry.substr(0, entry.find('=')))) entries.emplace_back(entry);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> spawn_plugin(const ExecPlugin& plugin, std::vector<std::string> environment, bool interactive,
                           int output) {
  std::vector<std::string> words{plugin.command};
  words.insert(words.end(), plugin.arguments.begin(), plugin.arguments.end());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!interactive) posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = posix_spawnp(&child, plugin.command.c_str(), &actions, &attributes, null_terminated(words).data(),
                                 null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  return failure(fmt::format("cannot be started: {}; {}", std::generic_category().message(error),
                             plugin.install_hint.empty() ? "install it" : one_line(plugin.install_hint)));
}

/// Reads what the child prints and reaps it.
Result<std::string> await_plugin(pid_t child, int input, Duration limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::string output;
  std::array<char, 4096> chunk{};
  bool exited = false;
  int status = 0;
  while (output.size() <= max_plugin_output && std::chrono::steady_clock::now() < deadline) {
    pollfd readable{input, POLLIN, 0};
    const ssize_t size = poll(&readable, 1, exited ? 0 : 20) > 0 ? read(input, chunk.data(), chunk.size()) : 0;
    if (size > 0) {
      output.append(chunk.data(), size);
    } else if (exited) {
      if (WIFSIGNALED(status)) return failure(fmt::format("was ended by signal {}", WTERMSIG(status)));
      if (status != 0)
        return failure(fmt::format("exited with code {}; run it by hand to see why", WEXITSTATUS(status)));
      return output;
    } else {
      exited = waitpid(child, &status, WNOHANG) != 0;
      if (!exited) std::this_thread::sleep_for(1ms);
    }
  }
  if (!exited) {
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
  }
  return failure(output.size() > max_plugin_output ? "printed more than 1 MiB"
                                                   : "gave no answer in " + format_duration(limit));
}

Result<ExecCredential> decode_exec_credential(const std::string& output, const std::string& api_version) {
  const Json answer = Json::parse(output, nullptr, false);
  if (text_at(answer, {"kind"}) != "ExecCredential" || text_at(answer, {"apiVersion"}) != api_version) {
    return failure("did not print an ExecCredential of " + api_version);
  }
  const Json& status = at(answer, {"status"});
  ExecCredential credential{text_at(status, {"token"}), text_at(status, {"clientCertificateData"}),
                            text_at(status, {"clientKeyData"})};
  if (credential.certificate.empty() != credential.key.empty() ||
      (credential.token.empty() && credential.key.empty())) {
    return failure("printed neither a token nor a certificate with its key");
  }
  if (const std::string expiry = text_at(status, {"expirationTimestamp"}); !expiry.empty()) {
    const auto expires = parse_time(expiry);
    if (!expires) return failure("printed a bad expirationTimestamp: " + one_line(expires.error().message()));
    credential.expires = *expires;
  }
  return credential;
}

Result<ExecCredential> ask_plugin(const ExecPlugin& plugin, const std::string& authority) {
  const bool interactive = plugin.interactive_mode != "Never" && isatty(STDIN_FILENO) == 1;
  if (plugin.interactive_mode == "Always" && !interactive) return failure("needs a terminal, and there is none");
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return failure("cannot be started: " + std::generic_category().message(errno));
  const auto child = spawn_plugin(plugin, plugin_environment(plugin, authority, interactive), interactive, ends[1]);
  close(ends[1]);
  const auto output = child.and_then([&](pid_t pid) { return await_plugin(pid, ends[0], interactive ? 300s : 30s); });
  close(ends[0]);
  if (!output) return failure(output.error());
  return decode_exec_credential(*output, plugin.api_version);
}

}  // namespace

Result<ExecCredential> run_exec_plugin(const ExecPlugin& plugin, const std::string& authority) {
  auto credential = ask_plugin(plugin, authority);
  if (credential) return credential;
  return failure(
      fmt::format("the kubeconfig's credential plugin {} {}", one_line(plugin.command), credential.error().message()));
}

}  // namespace gpufleet::kube
