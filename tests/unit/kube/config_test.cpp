#include "kube/auth/config.hpp"

#include <gmock/gmock.h>

#include "base/file.hpp"
#include "kube/auth/credentials.hpp"
#include "tests/unit/kube/sandbox.hpp"

namespace gpufleet::kube {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Kubeconfig : testing::Test, Sandbox {
  Kubeconfig() {
    set_variable("KUBECONFIG", "");
    set_variable("KUBERNETES_SERVICE_HOST", "");
    set_variable("HOME", path);
  }

  static std::string text(const std::string& user, const std::string& cluster = "server: https://a.test:6443") {
    return "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u, namespace: gpus}}]\n"
           "clusters: [{name: k, cluster: {" +
           cluster + "}}]\nusers: [{name: u, user: {" + user + "}}]\n";
  }
  Result<Config> load(const std::string& content) const { return load_config(write("config", content)); }

  /// Writes a plugin that prints `status`, in which $n is how often it has run.
  Result<Config> load_with_plugin(const std::string& status, const std::string& more = "") const {
    write("plugin",
          "#!/bin/sh\ncd \"$(dirname \"$0\")\"\necho >>runs\nn=$(wc -l <runs)\n"
          "printf '%s\\n' \"$1\" \"$GREETING\" \"$KUBERNETES_EXEC_INFO\" >told\ncat <<END\n"
          R"({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": )" +
              status + "}\nEND\n");
    return load(text("exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: ./plugin" +
                     more + "}"));
  }

  std::shared_ptr<const Identity> identity(const Result<Config>& config, Duration later = {}) const {
    return config.value().credentials->current(start + later).value();
  }

  SteadyTime start = std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
};

TEST_F(Kubeconfig, TheFlagComesBeforeTheVariableAndThatBeforeHome) {
  EXPECT_THAT(error_of(load_config("")), HasSubstr("pass --kubeconfig"));
  write(".kube/config", text("token: home"));
  EXPECT_EQ(identity(load_config(""))->token, "home");
  set_variable("KUBECONFIG", write("listed", text("token: listed")));
  EXPECT_EQ(identity(load_config(""))->token, "listed");
  const auto config = load(text("token: flag", "server: a.test/k8s/"));
  EXPECT_EQ(identity(config)->token, "flag");
  EXPECT_EQ(config->server, "https://a.test:443/k8s");
  EXPECT_EQ(config->default_namespace, "gpus");
}

TEST_F(Kubeconfig, InAListTheFirstFileWinsAndPathsAreRelativeToTheirOwnFile) {
  write("one/token", "first\r\n");
  const std::string one = write("one/config", "users: [{name: u, user: {tokenFile: token, token: inline}}]\n");
  const std::string two = write("two/config", text("token: second"));
  const std::string three = write("three", "current-context: d\ncontexts: [{name: d, context: {cluster: k}}]\n");
  set_variable("KUBECONFIG", "/nonexistent::" + write("empty", "") + ":" + one + ":" + two + ":" + three);
  EXPECT_EQ(identity(load_config(""))->token, "first");
  EXPECT_EQ(identity(load_config("", "d"))->token, "");
  EXPECT_THAT(error_of(load_config("", "e")), HasSubstr("there is no context \"e\"; choose from c, d"));
}

TEST_F(Kubeconfig, EmbeddedCertificatesAreDecoded) {
  const auto config = load(text("client-certificate-data: LS0tLS1CRUdJTiBh, client-key-data: LS0tLS1CRUdJTiBiYg==",
                                "server: a.test, certificate-authority-data: LS0tLS1CRUdJTiBjY2M="));
  EXPECT_EQ(*identity(config), (Identity{"-----BEGIN ccc", "-----BEGIN a", "-----BEGIN bb", ""}));
}

TEST_F(Kubeconfig, PlainHttpGetsNoCredentials) {
  EXPECT_EQ(load(text("token: secret", "server: http://a.test")).value().credentials, nullptr);
}

TEST_F(Kubeconfig, AnOidcProvidersTokenIsSentUntilItExpires) {
  const auto with = [&](const std::string& token) {
    return load(text("auth-provider: {name: oidc, config: {client-id: a, id-token: '" + token + "'}}"));
  };
  const std::string until_2100 = "e30.eyJzdWIiOiI_Pz8-Pj4iLCJleHAiOjQxMDI0NDQ4MDB9.secret";
  EXPECT_EQ(identity(with(until_2100))->token, until_2100);
  for (const char* token : {"e30.eyJzdWIiOiI_Pz8-Pj4iLCJleHAiOjEwMDAwMDAwMDB9.secret", ""}) {
    EXPECT_THAT(error_of(with(token)),
                AllOf(HasSubstr("id-token: is missing or has expired"), Not(HasSubstr("secret"))));
  }
  EXPECT_THAT(error_of(load(text("auth-provider: {name: gcp}"))), HasSubstr("auth-provider: is not supported"));
}

TEST_F(Kubeconfig, ImpersonationIsKept) {
  EXPECT_THAT(load(text("as: ann, as-groups: [ops], as-user-extra: {a/b: [c]}")).value().headers,
              testing::ElementsAre("Impersonate-User: ann", "Impersonate-Group: ops", "Impersonate-Extra-a%2Fb: c"));
}

TEST_F(Kubeconfig, AMistakeIsOneLineThatNamesItAndHoldsNoSecret) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "current-context: is not set"},
      {"kind: Pod", "this is not a kubeconfig"},
      {text("", ""), "config:3: clusters[0].cluster.server: must be a URL"},
      {text("", "server: ftp://a.test"), "must be a URL"},
      {text("", "server: a.test, proxy-url: ftp://u:secret@b.test"), "proxy-url: must start with"},
      {text("", "server: a.test, certificate-authority: ca, insecure-skip-tls-verify: true"), "remove one"},
      {text("", "server: a.test, certificate-authority: ca, certificate-authority-data: AAAA"), "remove one"},
      {text("", "server: a.test, certificate-authority: ca"), "/ca: No such file"},
      {text("client-key-data: secret"), "config:4: users[0].user.client-key-data: must be PEM"},
      {text("client-key: key"), "needs both"},
      {text("token: [secret]"), "token: must be text"},
      {text(R"(token: "secret\r\nHost: b")"), "line break"},
      {text(R"(as: "a\r\nHost: b")"), "must be one line"},
      {text("username: a, password: secret"), "is not supported"},
      {text("exec: {apiVersion: client.authentication.k8s.io/v1, command: ./none, installHint: Get it.}"), "Get it."},
      {text("exec: {apiVersion: client.authentication.k8s.io/v1, command: 'false'}"), "exited with code 1"},
      {text("exec: {apiVersion: client.authentication.k8s.io/v1, command: 'yes'}"), "more than 1 MiB"},
      {text("exec: {apiVersion: client.authentication.k8s.io/v1, command: echo, args: [secret]}"), "did not print"}};
  for (const auto& [content, cause] : cases) {
    EXPECT_THAT(error_of(load(content)), AllOf(HasSubstr(cause), Not(HasSubstr("secret")), Not(HasSubstr("\n"))));
  }
}

TEST_F(Kubeconfig, ATokenFileIsUtf8WithOrWithoutAMark) {
  write("marked", "\uFEFFsecret\r\n");
  EXPECT_EQ(identity(load(text("tokenFile: marked")))->token, "secret");
  write("wide", std::string("\xFF\xFEs\0", 4));
  EXPECT_THAT(error_of(load(text("tokenFile: wide"))), HasSubstr("wide is not UTF-8"));
}

TEST_F(Kubeconfig, APodFollowsItsTokenAndAuthorityAndKeepsTheLastGoodOnes) {
  EXPECT_THAT(error_of(in_cluster_config("a.test", "443", path)), HasSubstr("automountServiceAccountToken"));
  write("token", "old");
  write("ca.crt", "old CA");
  write("namespace", "gpus\n");
  const auto config = in_cluster_config("fd00::1", "443", path);
  EXPECT_EQ(config.value().server, "https://[fd00::1]:443");
  EXPECT_EQ(config->default_namespace, "gpus");
  write("token", "new");
  write("ca.crt", "new CA");
  EXPECT_EQ(identity(config, 30s)->token, "old");
  EXPECT_EQ(*identity(config, 2min), (Identity{"new CA", "", "", "new"}));
  write("token", "");
  EXPECT_EQ(identity(config, 4min)->token, "new");
}

TEST_F(Kubeconfig, APluginGetsItsArgumentsAsTextAndIsAskedAgainOnlyAfterARefusal) {
  const auto config = load_with_plugin(
      R"({"token": "t$n"})", ", args: ['$(a); b'], env: [{name: GREETING, value: hi}], provideClusterInfo: true");
  EXPECT_THAT(read_file(path / "told").value(),
              AllOf(testing::StartsWith("$(a); b\nhi\n"), HasSubstr(R"("server":"https://a.test:6443")")));
  EXPECT_EQ(identity(config, 1h)->token, "t1");
  for (int burst = 0; burst < 3; ++burst) config->credentials->refused(identity(config, 1h), start + 1h);
  EXPECT_EQ(identity(config, 1h)->token, "t2");
}

TEST_F(Kubeconfig, APluginIsAskedAgainWhenItsCredentialExpires) {
  const auto expiry = format_time(std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()) + 15min);
  const auto config = load_with_plugin(R"({"token": "t$n", "expirationTimestamp": ")" + expiry + "\"}");
  EXPECT_EQ(identity(config, 10min)->token, "t1");
  EXPECT_EQ(identity(config, 20min)->token, "t2");
}

}  // namespace
}  // namespace gpufleet::kube
