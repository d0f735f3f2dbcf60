#include "kube/auth/config.hpp"

#include <fmt/format.h>

#include <sstream>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kube/auth/credentials.hpp"
#include "kube/auth/kubeconfig.hpp"

namespace gpufleet::kube {
namespace {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool file_is_there(const std::string& file) {
  std::error_code error;
  return std::filesystem::exists(file, error) || error;  // reading it will name any other trouble
}

/// Reads the credentials once, so that a missing file is reported at the start.
Result<Config> with_readable_credentials(Config config) {
  const auto now = std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
  if (config.credentials) {
    if (const auto identity = config.credentials->current(now); !identity) return failure(identity.error());
  }
  return config;
}

Result<Config> config_from_files(const std::vector<std::string>& files, const std::string& context) {
  std::vector<Document> documents;
  for (const std::string& file : files) {
    auto read = read_documents(file);
    if (!read) return failure("kubeconfig: " + read.error().message());
    if (read->empty()) read->push_back({Json::object(), file, {}});
    documents.insert(documents.end(), read->begin(), read->end());
  }
  return resolve_kubeconfig(documents, context).and_then(with_readable_credentials).map_error([](const Error& error) {
    return Error{"kubeconfig: " + one_line(error.message())};
  });
}

}  // namespace

Result<Config> in_cluster_config(const std::string& host, const std::string& port,
                                 const std::filesystem::path& service_account) {
  CredentialSources sources;
  sources.authority.file = service_account / "ca.crt";
  sources.token.file = service_account / "token";
  Config config;
  config.server = fmt::format("https://{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]", port);
  config.default_namespace = trim(read_file(service_account / "namespace").value_or(""));
  config.credentials = std::make_shared<Credentials>(std::move(sources));
  return with_readable_credentials(std::move(config)).map_error([](const Error& error) {
    return Error{"service account: " + error.message() +
                 "; set automountServiceAccountToken on the pod, or pass --kubeconfig"};
  });
}

Result<Config> load_config(const std::string& kubeconfig, const std::string& context) {
  if (!kubeconfig.empty()) return config_from_files({kubeconfig}, context);
  if (const std::string list = environment_variable("KUBECONFIG"); !list.empty()) {
    std::vector<std::string> files;
    std::istringstream names(list);
    for (std::string name; std::getline(names, name, ':');) {
      if (!name.empty() && file_is_there(name)) files.push_back(name);
    }
    if (files.empty()) return failure("kubeconfig: no file in KUBECONFIG=" + one_line(list) + " exists; correct it");
    return config_from_files(files, context);
  }
  const std::string host = environment_variable("KUBERNETES_SERVICE_HOST");
  const std::string port = environment_variable("KUBERNETES_SERVICE_PORT");
  const std::string home_file = environment_variable("HOME") + "/.kube/config";
  if (!host.empty() && !port.empty() && context.empty()) {
    auto config = in_cluster_config(host, port, "/var/run/secrets/kubernetes.io/serviceaccount");
    if (config || !file_is_there(home_file)) return config;
  }
  if (file_is_there(home_file)) return config_from_files({home_file}, context);
  return failure("no kubeconfig: pass --kubeconfig, set KUBECONFIG or create " + home_file);
}

}  // namespace gpufleet::kube
