#include "lab/control_plane.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "lab/api.hpp"
#include "lab/keys.hpp"

namespace gpufleet::lab {
namespace {

// etcd has no authentication here, so it listens on sockets in its private folder. It wants them named like hosts.
constexpr const char* etcd_client_socket = "client:0";
constexpr const char* etcd_peer_url = "unix://peer:0";

constexpr const char* audit_policy = R"({
  "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
  "rules": [{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata"}]})";

/// Memory, where there is room, because etcd syncs every write. A container's /dev/shm is often too small.
std::filesystem::path etcd_home() {
  constexpr std::uintmax_t enough = std::uintmax_t{2} << 30U;
  std::error_code absent;
  const auto space = std::filesystem::space("/dev/shm", absent);
  const bool usable = !absent && space.available >= enough && access("/dev/shm", W_OK) == 0;
  return usable ? "/dev/shm" : std::filesystem::temp_directory_path();
}

/// Not a Failure, so that it ends a wait at once.
void require_running(Process& process, const char* name) {
  if (process.running()) return;
  const std::string log = process.log();
  throw std::runtime_error(fmt::format("{} ended. Its log ends:\n{}", name,
                                       log.substr(log.size() - std::min<std::size_t>(log.size(), 2000))));
}

}  // namespace

ControlPlane::ControlPlane(ControlPlaneOptions options)
    : options_(std::move(options)), etcd_dir_(etcd_home()), port_(reserve_port()), controller_token_(random_token()) {
  start_etcd();
  const Identity server = make_identity(options_.forwarded_address);
  const std::string admin_token = random_token();
  dir_.write("server.key", server.key_pem);
  dir_.write("ca.crt", server.certificate_pem);
  dir_.write("service-accounts.key", make_identity().key_pem);
  dir_.write("audit-policy.json", audit_policy);
  dir_.write("tokens.csv", fmt::format("{},admin,1,system:masters\n{},controller,2,system:masters\n", admin_token,
                                       controller_token_));
  write_kubeconfig("admin", admin_token);
  write_kubeconfig("controller", controller_token_);
  start_api_server();
  wait_until_ready();
}

Launch ControlPlane::launch(const std::string& name, Arguments argv) const {
  Launch result{.argv = std::move(argv), .output = dir_.path() / (name + ".log")};
  if (options_.small) result.environment = {{"GOGC", "300"}};
  return result;
}

void ControlPlane::start_etcd() {
  const std::string client_url = fmt::format("unix://{}", etcd_client_socket);
  const std::string peer_url = etcd_peer_url;
  Launch etcd = launch(
      "etcd", {"etcd", "--data-dir=data", "--listen-client-urls=" + client_url, "--advertise-client-urls=" + client_url,
               "--listen-peer-urls=" + peer_url, "--initial-advertise-peer-urls=" + peer_url,
               "--initial-cluster=default=" + peer_url, "--quota-backend-bytes=8000000000",
               "--enable-grpc-gateway=false", "--heartbeat-interval=50", "--election-timeout=250"});
  etcd.working_dir = etcd_dir_.path();
  if (!options_.small) etcd.argv.emplace_back("--snapshot-count=10000");  // bounds the log that it keeps in memory
  etcd_ = std::make_unique<Process>(std::move(etcd));
  // An API server that finds no etcd backs off for a second.
  wait_until("etcd's socket", [this] {
    require_running(*etcd_, "etcd");
    return std::filesystem::exists(etcd_dir_.path() / etcd_client_socket);
  });
}

void ControlPlane::start_api_server() {
  const auto file = [this](const char* flag, const char* name) {
    return fmt::format("--{}={}", flag, (dir_.path() / name).string());
  };
  Arguments argv{"kube-apiserver",
                 "--etcd-servers=unix://" + (etcd_dir_.path() / etcd_client_socket).string(),
                 "--bind-address=127.0.0.1",
                 "--advertise-address=127.0.0.1",
                 fmt::format("--secure-port={}", port_),
                 "--endpoint-reconciler-type=none",
                 "--service-cluster-ip-range=10.96.0.0/24",
                 "--allow-privileged=true",
                 "--profiling=false",
                 "--authorization-mode=RBAC",
                 "--disable-admission-plugins=TaintNodesByCondition",  // no node controller would lift its taint
                 "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  // as on OpenShift
                 "--service-account-issuer=https://kubernetes.default.svc",
                 "--audit-log-maxsize=100000",
                 file("cert-dir", ""),
                 file("tls-cert-file", "ca.crt"),
                 file("tls-private-key-file", "server.key"),
                 file("token-auth-file", "tokens.csv"),
                 file("service-account-key-file", "service-accounts.key"),
                 file("service-account-signing-key-file", "service-accounts.key"),
                 file("audit-policy-file", "audit-policy.json"),
                 file("audit-log-path", "audit.log")};
  argv.insert(argv.end(), options_.api_server_flags.begin(), options_.api_server_flags.end());
  api_server_ = std::make_unique<Process>(launch("kube-apiserver", std::move(argv)));
}

void ControlPlane::start_controller_manager() {
  controller_manager_ = std::make_unique<Process>(
      launch("kube-controller-manager",
             {"kube-controller-manager", "--kubeconfig=" + admin_kubeconfig().string(), "--secure-port=0",
              "--leader-elect=false", "--kube-api-qps=2000", "--kube-api-burst=4000",
              "--root-ca-file=" + ca_file().string(), "--controllers=" + options_.controllers}));
  if (!options_.scheduler) return;
  scheduler_ = std::make_unique<Process>(launch(
      "kube-scheduler",
      {"kube-scheduler", "--kubeconfig=" + admin_kubeconfig().string(), "--secure-port=0", "--leader-elect=false"}));
}

void ControlPlane::restart_api_server() {
  api_server_->restart();
  wait_until_ready();
}

void ControlPlane::put_into_etcd(const std::string& key, const std::string& value) {
  const Outcome outcome = run(
      {"env", "-C", etcd_dir_.path(), "etcdctl", fmt::format("--endpoints=unix://{}", etcd_client_socket), "put", key},
      {.input = value});
  if (outcome.exit_code != 0) throw Failure("etcdctl: " + outcome.err);
}

void ControlPlane::wait_until_ready() {
  Api api(admin_kubeconfig());
  wait_until(
      "the API server to be ready",
      [&] {
        require_running(*etcd_, "etcd");
        require_running(*api_server_, "kube-apiserver");
        return api.send({.path = "/readyz", .accept = "*/*"}).ok();
      },
      std::chrono::minutes(2));
}

std::string ControlPlane::url() const {
  return fmt::format("https://127.0.0.1:{}", port_);
}

std::filesystem::path ControlPlane::ca_file() const {
  return dir_.path() / "ca.crt";
}

AuditLog ControlPlane::audit() const {
  return AuditLog(dir_.path() / "audit.log");
}

std::filesystem::path ControlPlane::admin_kubeconfig() const {
  return dir_.path() / "admin.kubeconfig";
}

std::filesystem::path ControlPlane::controller_kubeconfig() const {
  return dir_.path() / "controller.kubeconfig";
}

std::filesystem::path ControlPlane::write_kubeconfig(const std::string& name, const std::string& token) const {
  const auto only = [](const char* key, const Json& value) { return Json::array({{{"name", "lab"}, {key, value}}}); };
  const Json config{{"apiVersion", "v1"},
                    {"kind", "Config"},
                    {"current-context", "lab"},
                    {"clusters", only("cluster", {{"server", url()}, {"certificate-authority", ca_file().string()}})},
                    {"users", only("user", {{"tokenFile", dir_.write(name + ".token", token).string()}})},
                    {"contexts", only("context", {{"cluster", "lab"}, {"user", "lab"}})}};
  return dir_.write(name + ".kubeconfig", config.dump(2));
}

}  // namespace gpufleet::lab
