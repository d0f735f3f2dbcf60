#pragma once

#include <set>

#include "tests/sim/evidence.hpp"
#include "tests/sim/policy_guarantees.hpp"
#include "tests/sim/user.hpp"

namespace gpufleet::sim {

/// Checks every change to the store and every write of a controller against docs/guarantees.md.
class Guarantees {
 public:
  Guarantees(Run& run, Store& store, ApiServer& server, const User& user);

  /// What still differs from the user's last intent; empty once the fleet has converged.
  std::string unconverged() const;

 private:
  /// What is known of the machine behind a node.
  struct Host {
    bool cordoned_by_user = false;
    bool cordoned_in_flight = false;  // by the user, which cannot be told from the controller's own cordon
    std::uint64_t admitted_at = 0;
    std::string_view loaded_digest;
    /// Set while its last driver pod is one that the controller took: it had to know of workloads up to this version.
    std::optional<std::uint64_t> taken_at;
  };

  Evidence evidence() const;
  void on_write(const kube::Request& request, const Query& query, const Caller& caller);
  void on_node(const Version& node);
  void on_pod(const Version& pod);
  void check_owner_change(const Version& before, const Version& after);
  void check_admission(const Version& before, const Version& after);
  void check_budget(const Evidence& known, const Version& node, const std::string& driver);
  void check_doomed_pods();
  bool is_doomed(const Version& pod) const;
  void check_removal(const Version& pod);
  void check_start(const Version& pod);
  std::string unconverged(const Version& node) const;

  Run& run_;
  Store& store_;
  const ApiServer& server_;
  const User& user_;
  PolicyGuarantees policy_;
  std::map<std::string_view, Host> hosts_;  // by the node's UID
  std::set<std::string_view> doomed_;       // UIDs of the pods that Kubernetes is about to delete
};

}  // namespace gpufleet::sim
