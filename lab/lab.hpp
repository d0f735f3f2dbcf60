#pragma once

#include "lab/api.hpp"
#include "lab/control_plane.hpp"
#include "lab/controller.hpp"
#include "lab/kubelets.hpp"
#include "lab/objects.hpp"
#include "lab/recorder.hpp"

namespace gpufleet::lab {

/// The checkout that this program was built from.
std::filesystem::path source_dir();
std::filesystem::path chart_dir();
/// Of a YAML or JSON file.
Json first_document_of(const std::filesystem::path& file);
/// GPUFLEET_PROGRAM from the environment, or the gpufleet beside this program.
std::string gpufleet_program();
/// GPUFLEET_CRDS from the environment, or the chart's.
std::filesystem::path default_crds();

struct LabOptions {
  std::filesystem::path crds = default_crds();  // a folder or one file; empty: none
  Arguments controller = {gpufleet_program(), "run"};
  ControlPlaneOptions plane;
  /// Controllers manage every operand, and install() leaves the validator to them.
  bool operands = false;
  bool annotate_pods = false;  // the chart's RBAC lets them
};

struct Status {
  std::string state;     // "ready", "notReady" and so on
  std::string messages;  // "REASON: message" of each condition, joined
};

class ClusterWatch;

/// A cluster with the namespaces gpu-operator and jobs, the CRDs, simulated kubelets and a record of what happens.
/// Methods that change a node or add a pod return once the record shows it.
class Lab {
 public:
  explicit Lab(LabOptions options = {});
  virtual ~Lab();
  Lab(const Lab&) = delete;
  Lab& operator=(const Lab&) = delete;

  ControlPlane plane;
  Api api;  // as the administrator
  Recorder record;

 private:
  kube::CurlTransport background_;

 public:
  Kubelets kubelets;

  /// Applies the CRDs of a folder or a file and waits until they are served.
  void install_crds(const std::filesystem::path& source);
  /// Returns once pods can be created in it.
  void add_namespace(const std::string& name);

  /// PREFIX-0000, PREFIX-0001 and so on.
  Names add_nodes(const std::string& prefix, int count, const NodeSpec& spec = {});
  /// Returns once it runs.
  void add_workload(const std::string& name, const std::string& node, const WorkloadSpec& spec = {});
  /// A JobSet with a pod of eight GPUs on each node, named NAME-0, NAME-1 and so on.
  void add_job(const std::string& name, const Names& nodes);
  /// As a job that has saved its work does.
  void ask_for_eviction(const std::string& pod);
  /// A null value removes the key.
  void label_node(const std::string& node, const Json& labels);
  void annotate_node(const std::string& node, const Json& annotations);
  void set_cordon(const std::string& node, bool cordoned);
  /// Makes this its only taint. An empty key leaves it none.
  void set_taint(const std::string& node, const std::string& key, const std::string& effect);
  void set_ready(const std::string& node, bool ready);
  /// Makes a condition true, as a problem detector would. It returns at once.
  void report_condition(const std::string& node, const std::string& type);

  /// Merges into an NVIDIADriver's spec.
  void edit_driver(const std::string& name, const Json& changes);
  /// Merges into the spec of the ClusterPolicy "cluster-policy".
  void edit_cluster_policy(const Json& changes);
  Status driver_status(const std::string& name);
  Status cluster_policy_status(const std::string& name = cluster_policy_name);
  /// "TYPE REASON: message" of each Event about the object of this name, from all namespaces.
  Names events_about(const std::string& name);

  /// Starts one more controller, which lives as long as the lab unless it is ended.
  Controller& start_controller(ControllerSpec spec = {});
  /// The one that was started last.
  Controller& controller();
  /// Creates the validator DaemonSet and the objects, and starts a controller.
  Controller& install(const std::vector<Json>& objects, const ControllerSpec& spec = {});
  /// What controllers connect with, unless their spec says otherwise.
  virtual std::filesystem::path controller_kubeconfig() { return plane.controller_kubeconfig(); }
  /// For the chart's ServiceAccount. The first call applies that and its RBAC with `helm`, unless the account exists.
  std::filesystem::path chart_kubeconfig();
  /// "VERB URI" of each request that this account was refused.
  NameSet refused_to_chart_account() const;
  /// A new token for the ServiceAccount, by TokenRequest.
  std::string token_for(const std::string& account, const std::string& space = operator_namespace);

  /// Runs kubectl, helm, gpufleet or any program with the administrator's KUBECONFIG.
  Outcome run_as_admin(const Arguments& argv, RunOptions options = {}) const;

  /// Starts the record and the count of requests afresh.
  void forget();
  /// What the server's audit log holds since forget().
  std::vector<Served> requests() const;

  /// Until each node runs a ready driver whose tag starts with `version`, and is upgrade-done.
  void wait_settled(const Names& nodes, const std::string& version, Duration patience = default_patience);
  /// Until Recorder::gpu_ready says this of each node.
  void wait_gpu_ready(const Names& nodes, const std::string& value = "True", Duration patience = default_patience);
  /// Until each node has a ready pod of this DaemonSet, with this image tag.
  void wait_operand(const Names& nodes, const std::string& daemon_set, const std::string& tag,
                    Duration patience = default_patience);
  /// Until each node has this owner; "" is none.
  void wait_owned(const Names& nodes, const std::string& owner, Duration patience = default_patience);
  void wait_state(const std::string& node, const std::string& state, Duration patience = default_patience);
  /// Until the node's gpufleet.io/reason holds the text.
  void wait_reason(const std::string& node, const std::string& text, Duration patience = default_patience);
  /// Until the NVIDIADriver has this state, and its conditions hold the text.
  void wait_driver(const std::string& name, const std::string& state, const std::string& text = {});
  void wait_cluster_policy(const std::string& state, const std::string& text = {});
  /// Until nothing but Leases has been written, by anyone in the audit log, for `span`.
  void wait_quiet(Duration span = std::chrono::seconds(1), Duration patience = default_patience);

  /// Throws if any controller has logged an internal error. Every run on the lab ends with this.
  void ensure_no_internal_error() const;
  /// The nodes and the end of each controller's log, for a failure's message.
  std::string describe() const;

 protected:
  const LabOptions& options() const { return options_; }
  const std::vector<std::unique_ptr<Controller>>& controllers() const { return controllers_; }

 private:
  void wait_recorded(const Json& node);
  /// As wait_until, but it gives up at once if the controller has failed.
  void wait_for_controller(const std::string& what, const std::function<bool()>& condition, Duration patience);
  void wait_for_each(const std::string& what, const Names& nodes, const std::function<bool(const std::string&)>& holds,
                     const std::function<std::string(const std::string&)>& seen, Duration patience);

  LabOptions options_;
  std::filesystem::path chart_kubeconfig_;
  std::uintmax_t audit_mark_ = 0;
  std::unique_ptr<ClusterWatch> watch_;
  std::vector<std::unique_ptr<Controller>> controllers_;
};

}  // namespace gpufleet::lab
