#include "kube/auth/exec_plugin.hpp"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/process.hpp"
#include "base/text.hpp"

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

StringMap plugin_environment(const ExecPlugin& plugin, const std::string& authority, bool interactive) {
  Json spec{{"interactive", interactive}};
  if (!plugin.cluster.is_null()) {
    spec["cluster"] = plugin.cluster;
    if (!authority.empty()) spec["cluster"]["certificate-authority-data"] = to_base64(authority);
  }
  StringMap added = plugin.environment;
  added["KUBERNETES_EXEC_INFO"] =
      to_text({{"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", spec}});
  return added;
}

Result<pid_t> spawn_plugin(const ExecPlugin& plugin, StringMap environment, bool interactive, int output) {
  std::vector<std::string> argv{plugin.command};
  argv.insert(argv.end(), plugin.arguments.begin(), plugin.arguments.end());
  const int input = interactive ? STDIN_FILENO : null_device;
  auto child = spawn(std::move(argv), {.environment = std::move(environment), .files = {input, output, STDERR_FILENO}});
  if (child) return child;
  return failure(fmt::format("cannot be started: {}; {}", child.error(),
                             plugin.install_hint.empty() ? "install it" : one_line(plugin.install_hint)));
}

/// Reads what the child prints and reaps it.
Result<std::string> await_plugin(pid_t child, int input, Duration limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::string output;
  std::array<char, 4096> chunk{};
  std::optional<ExitStatus> exited;
  while (output.size() <= max_plugin_output && std::chrono::steady_clock::now() < deadline) {
    pollfd readable{input, POLLIN, 0};
    const ssize_t size = poll(&readable, 1, exited ? 0 : 20) > 0 ? read(input, chunk.data(), chunk.size()) : 0;
    if (size > 0) {
      output.append(chunk.data(), size);
    } else if (exited) {
      if (exited->signal != 0) return failure(fmt::format("was ended by signal {}", exited->signal));
      if (exited->code != 0)
        return failure(fmt::format("exited with code {}; run it by hand to see why", exited->code));
      return output;
    } else {
      exited = reap_if_ended(child);
      if (!exited) std::this_thread::sleep_for(1ms);
    }
  }
  if (!exited) {
    kill(child, SIGKILL);
    reap(child);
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
  auto printed = open_pipe();
  if (!printed) return failure(fmt::format("cannot be started: {}", printed.error()));
  const auto child =
      spawn_plugin(plugin, plugin_environment(plugin, authority, interactive), interactive, printed->write_end.get());
  if (!child) return failure(child.error());
  printed->write_end.close();
  const auto output = await_plugin(*child, printed->read_end.get(), interactive ? 300s : 30s);
  if (!output) return failure(output.error());
  return decode_exec_credential(*output, plugin.api_version);
}

}  // namespace

Result<ExecCredential> run_exec_plugin(const ExecPlugin& plugin, const std::string& authority) {
  auto credential = ask_plugin(plugin, authority);
  if (credential) return credential;
  return failure(fmt::format("the kubeconfig's credential plugin {} {}", one_line(plugin.command), credential.error()));
}

}  // namespace gpufleet::kube
