#include "kube/auth/kubeconfig.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>

#include "base/check.hpp"
#include "base/text.hpp"
#include "kube/auth/base64.hpp"
#include "kube/auth/credentials.hpp"
#include "kube/http/escape.hpp"
#include "kube/http/server_url.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::kube {
namespace {

struct KubeconfigError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A part of a kubeconfig that knows where it was written. Its errors never quote a value, which may be a secret.
struct Section {
  const Document* document;
  const Json* value;
  std::string path;

  [[noreturn]] void refuse(std::string cause) const {
    throw KubeconfigError(document->locate(error_at(path, std::move(cause))));
  }
  bool given() const { return !value->is_null(); }

  Section operator[](std::string_view key) const {
    if (given() && !value->is_object()) refuse("must be a mapping");
    return {document, &at(*value, {key}), fmt::format("{}{}{}", path, path.empty() ? "" : ".", key)};
  }
  std::vector<Section> items() const {
    if (given() && !value->is_array()) refuse("must be a list");
    std::vector<Section> all;
    for (const Json& item : *value) all.push_back({document, &item, fmt::format("{}[{}]", path, all.size())});
    return all;
  }
  std::string text() const {
    if (given() && !value->is_string()) refuse("must be text; put it in quotes");
    return given() ? value->get<std::string>() : "";
  }
  std::string line() const {
    std::string whole = text();
    if (whole != one_line(whole, whole.size())) refuse("must be one line with no space around it");
    return whole;
  }
  bool flag() const {
    if (given() && !value->is_boolean()) refuse("must be true or false");
    return given() && value->get<bool>();
  }
  std::string file() const {
    const std::string name = text();
    if (name.empty()) return {};
    const std::filesystem::path folder = std::filesystem::path(document->file).parent_path();
    return (folder.empty() ? "." : folder) / name;
  }
};

/// The entry called `name` among the clusters, contexts or users.
Section named_section(const std::vector<Document>& documents, const std::string& kind, const std::string& name,
                      const Section& wanted_by) {
  std::vector<std::string> names;
  for (const Document& document : documents) {
    for (const Section& entry : Section{&document, &document.value, ""}[kind + "s"].items()) {
      names.push_back(entry["name"].text());
      if (names.back() == name) return entry[kind];
    }
  }
  wanted_by.refuse(fmt::format("there is no {} \"{}\"; {}", kind, name,
                               names.empty() ? "add one" : fmt::format("choose from {}", fmt::join(names, ", "))));
}

Source pem_source(const Section& parent, const std::string& key) {
  const Section data = parent[key + "-data"];
  Source source{data.text(), parent[key].file()};
  if (source.data.empty()) return source;
  if (!source.file.empty()) data.refuse(fmt::format("{} is set too; remove one of them", key));
  const auto pem = from_base64(source.data);
  if (!pem || pem->find("-----BEGIN") == std::string::npos) data.refuse("must be PEM, encoded as base64");
  return {*pem, ""};
}

void read_cluster(const Section& cluster, Config& config, CredentialSources& sources) {
  const auto url = parse_server_url(cluster["server"].line());
  if (!url) cluster["server"].refuse(url.error().cause);
  config.server = url->text();
  config.tls_server_name = cluster["tls-server-name"].line();
  config.proxy_url = cluster["proxy-url"].line();
  const std::string scheme = config.proxy_url.substr(0, config.proxy_url.find("://"));
  if (!config.proxy_url.empty() && scheme != "http" && scheme != "https" && scheme != "socks5") {
    cluster["proxy-url"].refuse("must start with http://, https:// or socks5://");
  }
  config.skip_tls_verify = cluster["insecure-skip-tls-verify"].flag();
  sources.authority = pem_source(cluster, "certificate-authority");
  if (config.skip_tls_verify && !sources.authority.empty()) {
    cluster["insecure-skip-tls-verify"].refuse("a certificate authority is set too; remove one of them");
  }
}

Json cluster_for_plugin(const Section& cluster) {
  Json told = Json::object();
  for (const char* key : {"server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url"}) {
    if (cluster[key].given()) told[key] = *cluster[key].value;
  }
  for (const Section& entry : cluster["extensions"].items()) {
    if (entry["name"].text() == "client.authentication.k8s.io/exec") told["config"] = *entry["extension"].value;
  }
  return told;
}

ExecPlugin read_exec(const Section& exec, const Section& cluster) {
  ExecPlugin plugin{exec["apiVersion"].text(), exec["command"].text()};
  if (plugin.api_version != "client.authentication.k8s.io/v1" &&
      plugin.api_version != "client.authentication.k8s.io/v1beta1") {
    exec["apiVersion"].refuse("must be client.authentication.k8s.io/v1 or v1beta1");
  }
  if (plugin.command.empty()) exec["command"].refuse("is missing");
  if (plugin.command.find('/') != std::string::npos) plugin.command = exec["command"].file();
  for (const Section& argument : exec["args"].items()) plugin.arguments.push_back(argument.text());
  for (const Section& entry : exec["env"].items()) plugin.environment[entry["name"].text()] = entry["value"].text();
  plugin.install_hint = exec["installHint"].text();
  plugin.interactive_mode = exec["interactiveMode"].text();
  if (exec["provideClusterInfo"].flag()) plugin.cluster = cluster_for_plugin(cluster);
  return plugin;
}

std::vector<std::string> impersonation_headers(const Section& user) {
  std::vector<std::string> headers;
  const auto add = [&](const std::string& name, const Section& value) {
    if (!value.line().empty()) headers.push_back(fmt::format("Impersonate-{}: {}", name, value.line()));
  };
  add("User", user["as"]);
  add("Uid", user["as-uid"]);
  for (const Section& group : user["as-groups"].items()) add("Group", group);
  const Section extra = user["as-user-extra"];
  for (const auto& entry : extra.value->items()) {
    for (const Section& value : extra[entry.key()].items()) add("Extra-" + escape(entry.key()), value);
  }
  return headers;
}

/// Whether it is a JSON Web Token whose time is up. Anything else is left to the server.
bool has_expired(const std::string& token) {
  const std::size_t start = token.find('.') + 1;
  std::string claims = token.substr(start, token.find('.', start) - start);
  std::replace(claims.begin(), claims.end(), '-', '+');
  std::replace(claims.begin(), claims.end(), '_', '/');
  claims.append((4 - claims.size() % 4) % 4, '=');
  const Json expiry = at(Json::parse(from_base64(claims).value_or(""), nullptr, false), {"exp"});
  return expiry.is_number() && expiry <= std::time(nullptr);
}

/// Refreshing is left to kubectl: a refresh token may be good only once, so the new one would have to be written back.
std::string oidc_token(const Section& provider) {
  const Section token = provider["config"]["id-token"];
  if (token.text().empty() || has_expired(token.text()))
    token.refuse("is missing or has expired; run `kubectl version` to refresh it, or use an exec plugin");
  return token.text();
}

void read_user(const Section& user, const Section& cluster, CredentialSources& sources) {
  sources.certificate = pem_source(user, "client-certificate");
  sources.key = pem_source(user, "client-key");
  if (sources.certificate.empty() != sources.key.empty()) user.refuse("needs both client-certificate and client-key");
  sources.token = {user["token"].text(), user["tokenFile"].file()};
  if (!sources.token.empty() || !sources.key.empty()) return;
  if (user["exec"].given()) {
    sources.exec = read_exec(user["exec"], cluster);
    return;
  }
  if (user["auth-provider"]["name"].text() == "oidc") {
    sources.token.data = oidc_token(user["auth-provider"]);
    return;
  }
  for (const char* key : {"auth-provider", "username"}) {
    if (user[key].given()) user[key].refuse("is not supported; use a token, a client certificate or an exec plugin");
  }
}

Config merged_kubeconfig(const std::vector<Document>& documents, std::string name) {
  Section chosen_by{&documents.front(), &documents.front().value, "--context"};
  for (const Document& document : documents) {
    const std::string kind = text_at(document.value, {"kind"});
    if (!document.value.is_object() || (!kind.empty() && kind != "Config")) {
      throw KubeconfigError(document.locate(Error{"this is not a kubeconfig; `kubectl config view --raw` prints one"}));
    }
    if (!name.empty()) continue;
    chosen_by = Section{&document, &document.value, ""}["current-context"];
    name = chosen_by.text();
  }
  if (name.empty()) chosen_by.refuse("is not set; run `kubectl config use-context` or pass --context");

  const Section context = named_section(documents, "context", name, chosen_by);
  const Section cluster = named_section(documents, "cluster", context["cluster"].text(), context["cluster"]);
  Config config;
  CredentialSources sources;
  config.default_namespace = context["namespace"].text();
  read_cluster(cluster, config, sources);
  if (!config.server.starts_with("https:")) return config;  // credentials never travel in the clear
  if (const std::string user_name = context["user"].text(); !user_name.empty()) {
    const Section user = named_section(documents, "user", user_name, context["user"]);
    read_user(user, cluster, sources);
    config.headers = impersonation_headers(user);
  }
  config.credentials = std::make_shared<Credentials>(std::move(sources));
  return config;
}

}  // namespace

Result<Config> resolve_kubeconfig(const std::vector<Document>& documents, std::string context) {
  check(!documents.empty(), "a kubeconfig has at least one document");
  try {
    return merged_kubeconfig(documents, std::move(context));
  } catch (const KubeconfigError& error) {
    return failure(error.what());
  }
}

}  // namespace gpufleet::kube
