#pragma once

#include <memory>

#include "lab/audit.hpp"
#include "lab/process.hpp"
#include "lab/scratch.hpp"

namespace gpufleet::lab {

struct ControlPlaneOptions {
  /// These come last, so they win over the lab's own.
  Arguments api_server_flags;
  /// Of kube-controller-manager.
  std::string controllers = "daemonset,garbagecollector,serviceaccount,disruption,podgc,replicaset";
  /// Spends memory to save the servers' garbage collection. Not for thousands of nodes.
  bool small = true;
  /// Runs the real kube-scheduler, which places workloads too, in the place of the simulated one.
  bool scheduler = false;
  /// One more address that the API server's certificate is good for.
  std::string forwarded_address;
};

/// A real etcd, kube-apiserver and kube-controller-manager from PATH, on loopback.
class ControlPlane {
 public:
  /// Returns once the API server is ready.
  explicit ControlPlane(ControlPlaneOptions options = {});

  /// With the scheduler, if the options ask for it. Apart from the rest, because its garbage collector is slow to
  /// notice CRDs that come later.
  void start_controller_manager();

  Process& etcd() { return *etcd_; }
  Process& api_server() { return *api_server_; }
  Process& controller_manager() { return *controller_manager_; }
  /// Kills the API server if it runs, starts it on the same port, and waits until it is ready.
  void restart_api_server();
  /// Stores a value behind the API server's back, as a restored backup does.
  void put_into_etcd(const std::string& key, const std::string& value);

  int port() const { return port_; }
  std::string url() const;
  std::filesystem::path ca_file() const;
  /// Holds credentials and logs (NAME.log). Tests may put files of their own here.
  const ScratchDir& dir() const { return dir_; }
  AuditLog audit() const;

  /// The administrator, whose requests are not in the audit log.
  std::filesystem::path admin_kubeconfig() const;
  /// The user "controller", who may do anything too, and whose requests are.
  std::filesystem::path controller_kubeconfig() const;
  const std::string& controller_token() const { return controller_token_; }
  /// Writes NAME.kubeconfig, which reads its token from NAME.token.
  std::filesystem::path write_kubeconfig(const std::string& name, const std::string& token) const;

 private:
  void start_etcd();
  void start_api_server();
  void wait_until_ready();
  Launch launch(const std::string& name, Arguments argv) const;

  ControlPlaneOptions options_;
  ScratchDir dir_;
  ScratchDir etcd_dir_;
  int port_;
  std::string controller_token_;
  std::unique_ptr<Process> etcd_;
  std::unique_ptr<Process> api_server_;
  std::unique_ptr<Process> controller_manager_;
  std::unique_ptr<Process> scheduler_;
};

}  // namespace gpufleet::lab
