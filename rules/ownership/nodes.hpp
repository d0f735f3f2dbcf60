#pragma once

#include <functional>

#include "rules/driver/findings.hpp"
#include "rules/model/loaded_driver.hpp"
#include "rules/model/pool_usage.hpp"
#include "rules/operands/runtimes.hpp"
#include "rules/operands/validator.hpp"
#include "rules/ownership/assigned_node.hpp"
#include "rules/ownership/routing.hpp"
#include "rules/takeover/plain_name.hpp"

namespace gpufleet::rules {

/// Every node with its pods, its route and its assignment, and the counts over them.
/// After any updates, call `classify`, `route` and `assign`, in that order. Each works only on the nodes that have
/// changed or been revisited since the last `assign`.
class Nodes {
 public:
  using AskPools = std::function<const PoolOffer&(const PoolRequest&)>;

  /// What has changed since the last `take_recount`.
  struct Recount {
    SomePools pools;         // one of their counts in PoolUsage has left or reached zero
    bool gpu_nodes = false;  // as far as a status shows them
  };
  struct Assigned {
    std::vector<AssignedNode> changed;  // in name order
    std::vector<NodePtr> gone;
  };

  void apply(const NodePtr& node, bool gone);
  void apply(const PodPtr& pod, bool gone);
  /// Keeps those of validators, and ignores all others.
  void apply_daemon_set(const Object& daemon_set, bool gone);
  void set_operands(OperandsViewPtr view);
  void set_rolled(RolledViewPtr view);

  // Each of these is a quick pass over all nodes, unless it is given nothing.
  void revisit_all();
  /// The nodes that are routed to these drivers or claimed by them, or that name one of their ids.
  void revisit(const std::map<DriverIndex, std::string>& drivers);
  /// The nodes that are routed to these pools, or have one's label or pod.
  void revisit(const SomePools& pools);
  /// The nodes on which these claims differ from the recorded ones.
  void revisit(const Claims& claims);

  /// Records each node's claim. Returns whether the conflict may have changed.
  /// Unless the settings or the drivers' selectors have changed, only a node that has changed can get another.
  bool classify(const ClusterSettings& settings, Claims& claims, bool rules_changed);
  void route(const RoutingInputs& inputs, const AskPools& ask_pools);
  Recount take_recount();
  /// Turns routes into assignments.
  Assigned assign(const RoutingInputs& inputs, const DriverViews& driver_views, const Batching& batching = {});
  const Untold& untold() const { return untold_; }

  const PoolUsage& pool_usage() const { return usage_; }
  GpuNodeCounts gpu_nodes() const { return {gpu_nodes_.count(), unowned_nodes_.count(), nodes_with_features_.any()}; }
  /// As RenderContext::runtime.
  std::string container_runtime() const;
  operands::NodeRuntimes runtimes() const;
  Claims::Claim claim_of(const std::string& node) const;

  // Each of these is a pass over all nodes.
  TemplateUse use_of(const Target& target, const std::string& pool_label, const std::string& daemon_set) const;
  std::vector<takeover::PodUnderName> pods_under_name(const std::string& daemon_set) const;
  /// The first node by name that counts under this key of PoolUsage::taints_under_pods.
  std::string first_with_taint(const std::string& daemon_set, const Taint& taint) const;

 private:
  /// What one node's route adds to the counts.
  struct CountedAs {
    std::optional<PoolId> routed_to;
    std::optional<PoolId> awaits_labels_of;
    std::optional<PoolId> awaits_pod_of;
    bool gpu = false;
    bool unowned = false;
    bool labelled_with_owner = false;
    bool has_feature_labels = false;
    std::optional<RevisionHash> kept_revision;  // in the pool that it is routed to, and in its former one
    std::optional<PoolId> former_pool;
    std::vector<std::pair<std::string, Taint>> taints_under_pods;
    bool operator==(const CountedAs&) const = default;
  };

  struct Entry {
    NodeFacts facts;  // its node is null if only pods are known
    NodeTraits traits;
    std::optional<RevisionHash> loaded_revision;
    Classification kind;
    Route route;
    CountedAs counted_as;
    std::optional<const ValidatorSet*> validator;  // the one that selects it, or null; unset until it is needed
    bool changed = false;                          // since the last `assign`
    bool reported = false;                         // `assign` has returned it before
    bool due = false;                              // it is in due_
    bool untold = false;
  };
  using Entries = std::map<std::string, Entry>;

  template <class Visit>
  void for_each_due(Visit visit);
  template <class Test>
  void revisit_if(Test test);
  Entry& entry_to_change(const std::string& name);
  void count_labels_and_pods(const Entry& entry, int step);
  void count_route(const CountedAs& counted_as, int step);
  void recount(Entry& entry, const CountedAs& now);
  const ValidatorSet* validator_of(Entry& entry) const;
  void add_operands(Assignment& assignment, const Entry& entry, const ValidatorSet* validator) const;

  void put_off(const std::string& name, Entry& entry);
  void add_next_batch(Assigned& assigned, const Batching& batching);

  Entries entries_;
  Untold untold_;
  std::optional<std::string> next_untold_;  // where the next batch begins
  std::optional<std::string> last_batch_;   // where that began, until it is done
  std::set<Platform> platforms_;
  std::map<std::string, ValidatorSet> validators_;
  std::set<std::string> toolkits_;  // the DaemonSets that select on label::runtime
  OperandsViewPtr operands_;
  RolledViewPtr rolled_;
  std::uint64_t epoch_ = 0;

  PoolUsage usage_;
  Counters<std::string> runtimes_;
  Counter nodes_awaiting_runtime_label_;
  Counter gpu_nodes_;
  Counter unowned_nodes_;
  Counter nodes_with_features_;

  // What has changed, until the step that acts on it.
  std::vector<Entries::iterator> due_;
  std::size_t due_in_order_ = 0;                           // how many of those are known to be sorted
  std::optional<std::vector<Entries::iterator>> not_due_;  // as of the last pass over all, so that the next is short
  std::vector<NodePtr> gone_;
  Recount recount_;
  bool validators_changed_ = false;
};

}  // namespace gpufleet::rules
