#pragma once

// What the fleet-wide rules tell the rules for one node. Views are immutable, and a new one is made only when
// something in it changes, so two are equal exactly when their pointers are.

#include <set>

#include "rules/model/objects.hpp"
#include "rules/model/platform.hpp"
#include "rules/model/upgrade_policy.hpp"

namespace gpufleet::rules {

/// What the RolloutPolicies that cover a driver ask of each of its nodes.
struct RolloutLimits {
  bool covered = false;  // by some policy
  Duration restart_timeout = std::chrono::minutes(30);
  Duration validation_timeout = std::chrono::minutes(10);
  std::vector<Selector> validation;  // each must match a ready pod on the node before the uncordon
  bool restart_in_place = true;
  bool follows_jobs = false;  // it has a strategy, a notice or a deadline, so its upgrade actor instructs its nodes
  bool pre_pull = false;
  std::vector<std::string> group_by;
  std::vector<Selector> gpu_selectors;
  bool operator==(const RolloutLimits&) const = default;
};

/// How a driver's present spec stands to the proven one before it.
struct RevisionStatus {
  std::int64_t sequence = 0;   // counts the driver's specs, so that one which comes again is a rollout of its own
  std::string proven_version;  // empty if there is no proven spec, or it is not known
  bool can_roll_back = false;
  bool rolled_back = false;  // its DaemonSets are, or are being, returned from this spec to the proven one
  bool requested = false;    // a person asked for that
  bool reverted = false;     // it is the proven spec, to which the user returned in the middle of a rollout
  bool reverting = false;    // a policy with stages skips them for that, and has yet to see it finish
  bool urgent = false;       // the way back is under way, and ignores windows and pauses
  bool stopped = false;      // a policy has paused or halted it
  bool operator==(const RevisionStatus&) const = default;
};

/// A driver that serves nodes in the current mode.
struct DriverView {
  std::string id;
  std::string uid;
  std::int64_t generation = 0;
  std::string version;
  SpecHash spec_hash;
  UpgradePolicy policy;
  std::string why_no_upgrades;  // a conflict or a bad spec
  RolloutLimits limits;
  RevisionStatus revision;
  bool manages_operands = false;  // so its nodes may need slots even without autoUpgrade
  TemplateHash operands_hash;     // of the templates of all rolled operands; empty if there is none
  bool operator==(const DriverView&) const = default;
};
using DriverViewPtr = std::shared_ptr<const DriverView>;

/// What it takes to pull a template's images.
struct TemplateImages {
  StringMap pull_policies;  // by image
  std::vector<std::string> secrets;
  std::string service_account;
  std::string hash;  // of the images' names

  bool operator==(const TemplateImages&) const = default;
};

/// A pod template, as far as an upgrade cares.
struct TemplateFacts {
  TemplateHash hash;
  Digest digest;
  std::string image;
  bool keeps_modules = true;
  Tolerations tolerations;
  std::string eviction_label;  // a further node label that its driver manager pauses
  TemplateImages images;
  bool operator==(const TemplateFacts&) const = default;
};

/// An outdated ControllerRevision, from which a pod can be made again.
struct EarlierRevision {
  ObjectPtr object;
  TemplateFacts facts;
  bool operator==(const EarlierRevision&) const = default;
};

/// What a DaemonSet would start now.
struct Target {
  TemplateFacts facts;
  std::set<RevisionHash> current;   // revision hashes that differ from it in the node selector and the gate at most
  std::set<RevisionHash> outdated;  // the other known ones
  std::int64_t template_generation = 0;  // zero while a ControllerRevision may be missing from those
  std::map<RevisionHash, EarlierRevision> revisions;
  ObjectPtr made_from;  // of a pinned view: the ControllerRevision that stands in for the DaemonSet's template
  bool operator==(const Target&) const = default;
};

struct PoolView {
  std::string name;   // of its DaemonSet
  std::string label;  // the value of label::pool
  std::string owner;  // the value of the owner labels; empty for the ClusterPolicy's
  std::string deploy_label;
  std::string app;
  Platform key;
  std::string daemon_set_uid;    // empty until the DaemonSet exists
  bool selects_on_pool = false;  // false for one that upstream made, until its selector is replaced
  bool being_orphaned = false;   // the ClusterPolicy's, on the way to NVIDIADriver mode
  std::optional<Target> target;  // unset while the DaemonSet is missing, changing or not yet observed
  bool rolled_back = false;      // from its driver's present spec
  std::string problem;           // why it cannot be rendered or written
  std::string pod_refusal;       // why its DaemonSet cannot create pods
  /// Its template is not proven, so only a node with a slot may start it.
  bool on_trial = false;
  TemplateHash proven;  // on trial: the template that other nodes get; empty if the pool has none
  bool pinned = false;  // set only in the view that rules/upgrade/pinning.hpp makes for one node
  bool operator==(const PoolView&) const = default;
};
using PoolViewPtr = std::shared_ptr<const PoolView>;

/// Which operands a node is labelled for.
enum class Operands : std::uint8_t { no_gpu, container, vm_passthrough, kata_passthrough, vm_vgpu, dra };

/// What every node must know of the operands, while gpufleet manages them.
struct OperandsView {
  bool labels_frozen = false;       // a ClusterPolicy and a GPUCluster both exist, so no deploy label is changed
  bool has_dra_plugin = false;      // its DaemonSet exists, so it keeps its deploy label
  std::string first_runtime;        // label::runtime of a node that names no known runtime; empty without a toolkit
  bool one_runtime = false;         // every node gets that label, whatever it names
  bool default_mig_config = false;  // a MIG-capable node without label::mig_config gets "all-disabled"
  bool has_mig_manager = false;     // its section is on
  bool operator==(const OperandsView&) const = default;
};
using OperandsViewPtr = std::shared_ptr<const OperandsView>;

/// A DaemonSet of an operand that a RolloutPolicy names. Its pods restart only on a node that holds a slot.
struct RolledSet {
  std::string operand;
  std::string uid;
  StringMap node_selector;
  std::optional<Target> target;  // unset until the DaemonSet controller has acted on its template
  bool operator==(const RolledSet&) const = default;
};

/// What nodes need in order to take slots for operands and MIG layouts.
struct RolledView {
  std::vector<RolledSet> sets;  // in the order of rolled_operands
  /// Gives slots to the GPU nodes that no driver serves, under the ClusterPolicy's driver.upgradePolicy. It has the id
  /// of that object's driver, and exists only while that one is not in force.
  DriverViewPtr stand_in;
  bool operator==(const RolledView&) const = default;
};
using RolledViewPtr = std::shared_ptr<const RolledView>;

/// Where a node belongs.
struct Assignment {
  Operands operands = Operands::no_gpu;
  bool leave_unchanged = false;  // its owner and pool labels, and its pod, are to be left alone
  std::string owner;             // otherwise the owner labels that it should have; empty for none
  PoolViewPtr pool;              // and the pool; null for none
  std::string pool_problem;      // set if it should have a pool and none can be named
  PoolViewPtr running;           // the pool of its driver pod, if that has a DaemonSet
  /// Whose policy and budget apply: the receiving driver's or, if nobody receives the node, the leaving one's.
  DriverViewPtr driver;
  DriverViewPtr slot_owner;    // another driver, whose slot the node still holds
  bool moves_frozen = false;   // ownership is in conflict somewhere
  bool owner_frozen = false;   // and this node's owner labels may not be written
  bool has_validator = false;  // a validator DaemonSet selects it
  bool toolkit_selects_runtime =
      false;              // gpufleet once wrote one, so label::runtime is needed even if it is ignored now
  PoolViewPtr former;     // another pool than `pool`, whose DaemonSet still selects it
  OperandsViewPtr stack;  // null unless gpufleet manages the operands
  /// Set if the operands are managed and the DaemonSet of some validator, the sandbox's included, selects it.
  std::shared_ptr<const Tolerations> validator_tolerations;
  RolledViewPtr rolled;  // null unless gpufleet manages the operands

  /// Whose slots the node takes: its driver's or, failing that, the stand-in's. It may be null.
  const DriverViewPtr& budget() const {
    return driver || !rolled || operands == Operands::no_gpu ? driver : rolled->stand_in;
  }
  bool operator==(const Assignment&) const = default;
};

/// All that is known of one node.
struct NodeFacts {
  NodePtr node;
  std::vector<PodPtr> pods;
  Assignment assignment;
  std::uint64_t epoch = 0;  // grows whenever the assignment changes
};

}  // namespace gpufleet::rules
