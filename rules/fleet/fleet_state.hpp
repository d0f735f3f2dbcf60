#pragma once

// The inside of Fleet. Its work has three stages: drivers, the routes of nodes, and pools.

#include <unordered_map>

#include "rules/fleet/fleet.hpp"
#include "rules/model/upgrade_record.hpp"
#include "rules/operands/validator.hpp"

namespace gpufleet::rules {

struct Fleet::State {
  struct DriverEntry;

  struct PoolEntry {
    std::string name;
    std::string label;
    std::optional<DriverDaemonSet> live;
    // Who wants it, as of the last routing.
    DriverEntry* driver = nullptr;
    std::shared_ptr<const DriverSpec> spec;
    Platform key;
    std::optional<Result<DesiredDaemonSet>> wish;  // rendered when first needed
    std::shared_ptr<const DriverSpec> wished_for;

    // Nodes, counted by Tally.
    std::int64_t routed = 0;
    std::int64_t unlabelled = 0;

    bool writing = false;
    DaemonSetWrite refused;
    std::string refusal;
    PoolViewPtr view;
    DaemonSetChangePtr plan;
  };

  struct DriverEntry {
    Driver driver;
    bool active = false;  // it serves nodes in this mode
    DriverViewPtr view;
    /// By the node's platform and whether it is for the vGPU manager.
    std::map<std::pair<const Platform*, bool>, Result<PoolEntry*>> pools;
    std::optional<bool> ready;
    SpecHash spec_hash;
    SpecHash abandoned;   // the revision that is rolled back
    std::string waiting;  // about its pools, for its status
    std::string pool_problem;
  };

  struct Route {
    bool leave_unchanged = false;
    bool owner_frozen = false;
    bool owned = false;  // by an NVIDIADriver
    DriverEntry* driver = nullptr;
    PoolEntry* pool = nullptr;
    PoolEntry* idle_pool = nullptr;  // has its DaemonSet, though that does not select the node
    std::string pool_problem;
  };

  /// What one node adds to the counts of the fleet and its pools.
  struct Tally {
    PoolEntry* routed = nullptr;
    PoolEntry* unlabelled = nullptr;  // the pool whose labels it is about to get
    bool gpu = false;
    bool unowned = false;
    bool labelled_with_owner = false;
    bool has_feature_labels = false;
    bool operator==(const Tally&) const = default;
  };

  struct NodeEntry {
    NodeFacts facts;  // its node is null if only pods are known

    // Read from the Node once, as a pass over all nodes has no time to look labels up.
    std::string owner_label;
    std::string pool_label;
    bool has_primary_owner = false;
    bool has_gpu_feature = false;
    bool has_system_labels = false;
    bool was_gpu = false;
    bool has_our_labels = false;
    UpgradeState state = UpgradeState::none;
    const Platform* platform = nullptr;
    const UpgradeRecord* record = nullptr;

    bool features_missing = false;
    Operands operands = Operands::no_gpu;
    std::optional<bool> has_validator;
    Ownership::Claim claim;
    Route route;
    Tally tally;
    bool changed = false;
    bool tracked = false;  // it has been given to the caller
  };

  /// How many of each key there are.
  template <class Key>
  struct Counts {
    std::map<Key, std::int64_t, std::less<>> of;
    /// Returns whether the key came or went.
    bool add(const Key& key, int sign) {
      const std::int64_t count = of[key] += sign;
      if (count == 0) of.erase(key);
      return count == (sign > 0 ? 1 : 0);
    }
  };

  using NodeList = std::vector<NodeEntry*>;

  // fleet.cpp
  void apply(const NodePtr& node, bool gone);
  void apply(const PodPtr& pod, bool gone);
  void apply(const ObjectPtr& object, bool gone);
  void apply_daemon_set(const ObjectPtr& object, bool gone);
  void apply_driver(const ObjectPtr& object, bool gone);
  void forget_renderings();
  void count_presence(const NodeEntry& node, int sign);
  NodeList nodes_to_visit(bool all);
  FleetChanges resolve();

  // fleet_drivers.cpp
  void read_drivers();
  bool refresh_driver_views();
  void plan_drivers();
  DriverFindings plan_driver(const ObjectPtr& source);
  void plan_cluster_policy(DriverFindings& plan);
  std::string spec_problem(const DriverEntry& entry) const;
  DriverEntry* active_driver(std::string_view id);
  DriverEntry* driver_of(const PoolEntry& pool);

  // fleet_nodes.cpp
  void read_node(NodeEntry& node);
  bool classify(NodeEntry& node);
  Route route(const NodeEntry& node);
  DriverEntry* receiver(const NodeEntry& node, Route& route);
  void route_to_pool(const NodeEntry& node, Route& route);
  void route_unclaimed(const NodeEntry& node, Route& route);
  PoolEntry* running_pool(const NodeEntry& node, const PoolEntry* wanted);
  PoolEntry* present_pool(const NodeEntry& node);
  void retally(NodeEntry& node, const Tally& tally);
  Tally tally_of(const NodeEntry& node);
  void assign(NodeEntry& node);

  // fleet_pool_names.cpp
  PoolEntry& pool_named(const std::string& name);
  Result<PoolEntry*> pool_for(DriverEntry& driver, const Platform& platform, bool vgpu_manager);
  std::string choose_name(const DriverSpec& spec, const Platform& key);
  std::string first_pool_system(const std::string& name, bool by_kernel);

  // fleet_pools.cpp
  bool plan_pools();
  bool plan_pool(PoolEntry& pool);
  DaemonSetWrite plan_write(PoolEntry& pool, std::string& problem);
  Result<DesiredDaemonSet> wish_of(PoolEntry& pool);
  bool is_orphaned_in_migration(const PoolEntry& pool) const;
  std::string foreign_orphan(const PoolEntry& pool) const;
  bool every_node_runs(const PoolEntry& pool) const;
  Revisions revisions_of(const DriverDaemonSet& live) const;
  void drop_unused_pools();

  RenderContext context;
  ClusterSettings settings;
  std::map<std::pair<kube::Resource, std::string>, ObjectPtr> sources;  // NVIDIADrivers and ClusterPolicies
  ObjectPtr cluster_policy;                                             // the one in force
  std::map<std::string, ObjectPtr> policies;
  std::map<std::string, DriverEntry, std::less<>> drivers;  // by id
  std::vector<DriverEntry*> claimants;                      // in Ownership's order
  std::map<std::string, DriverFindings> plans;              // by UID
  Ownership ownership;

  std::map<std::string, NodeEntry> nodes;
  std::set<Platform> platforms;
  std::map<std::string, PoolEntry, std::less<>> pools;  // by name
  std::unordered_map<std::string, PoolEntry*> pools_by_label;
  std::map<std::string, std::string> first_pool_systems;  // the OS tag that has each of the ClusterPolicy's plain names
  std::map<std::string, ControllerRevision> revisions;
  std::map<std::string, ValidatorSet> validators;

  Counts<std::string> runtimes;
  Counts<std::string> nodes_by_pool_label;              // nodes, by pool label
  Counts<std::string> pods;                             // driver pods, by DaemonSet name
  Counts<std::pair<std::string, std::string>> orphans;  // by app label and their node's pool label
  std::int64_t nodes_with_owner = 0;
  std::int64_t nodes_with_features = 0;
  FleetSummary summary;

  // What resolve has to do.
  std::set<std::string> changed_nodes;
  bool drivers_changed = true;
  bool claims_changed = true;
  bool conflict_changed = true;
  bool routes_changed = true;
  bool pools_changed = true;
  bool views_changed = true;
  bool validators_changed = false;
  bool plans_changed = true;
  std::uint64_t epoch = 0;
  FleetChanges changes;
};

}  // namespace gpufleet::rules
