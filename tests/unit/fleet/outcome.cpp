#include "tests/unit/fleet/outcome.hpp"

#include <gtest/gtest.h>

namespace gpufleet::rules::histories {
namespace {

/// Gives equal values one address, so that == on what points to them compares by value.
template <class Value, class Equal = std::equal_to<>>
class Interner {
 public:
  std::shared_ptr<const Value> operator()(const std::shared_ptr<const Value>& value) {
    if (!value) return nullptr;
    for (const auto& known : known_) {
      if (known == value || Equal()(*known, *value)) return known;
    }
    return known_.emplace_back(value);
  }

 private:
  std::vector<std::shared_ptr<const Value>> known_;
};

struct SameRendering {
  bool operator()(const Rendered& a, const Rendered& b) const {
    return a.inputs == b.inputs && a.daemon_set == b.daemon_set && a.managed_objects == b.managed_objects;
  }
};

template <class Value, class Equal = std::equal_to<>>
std::string first_differing_key(const std::map<std::string, Value>& a, const std::map<std::string, Value>& b,
                                Equal equal = {}) {
  for (const auto& [key, value] : a) {
    if (!b.contains(key) || !equal(value, b.at(key))) return key;
  }
  for (const auto& [key, value] : b) {
    if (!a.contains(key)) return key;
  }
  return "";
}

std::string route_of(const Outcome& outcome, const std::string& node) {
  if (!outcome.nodes.contains(node)) return "nothing";
  const Assignment& assignment = outcome.nodes.at(node).assignment;
  const auto name = [](const PoolViewPtr& pool) {
    return pool ? pool->name + (pool->target ? "" : " (no target)") : "-";
  };
  return fmt::format("owner {}, pool {}, running {}, former {}", assignment.owner, name(assignment.pool),
                     name(assignment.running), name(assignment.former));
}

}  // namespace

FleetChanges Outcome::resolve(Fleet& fleet) {
  FleetChanges changes = fleet.resolve();
  for (const NodePtr& node : changes.nodes_gone) EXPECT_EQ(nodes.erase(node->name), 1) << node->name;
  for (const auto& change : changes.nodes) nodes[change.facts.node->name] = change.facts;
  for (const std::string& uid : changes.drivers_gone) EXPECT_EQ(findings.erase(uid), 1) << uid;
  for (const DriverFindings& change : changes.drivers) findings[change.source->uid] = change;
  for (const DaemonSetChangePtr& change : changes.pools) pools[change->name] = *change;
  for (const std::string& name : changes.pools_gone) EXPECT_EQ(pools.erase(name), 1) << name;
  if (changes.rollout_policies) rollout_policies = fleet.rollout_policies();
  for (const std::string& id : changes.views_gone)
    EXPECT_EQ(std::erase_if(drivers, [&](const DriverViewPtr& view) { return view->id == id; }), 1) << id;
  for (const DriverViewPtr& view : changes.views) {
    std::erase_if(drivers, [&](const DriverViewPtr& known) { return known->id == view->id; });
    drivers.push_back(view);
  }
  std::sort(drivers.begin(), drivers.end(), [](const auto& a, const auto& b) { return a->id < b->id; });
  EXPECT_EQ(drivers, fleet.drivers());
  summary = fleet.summary();
  dtk = fleet.dtk();
  claimants.clear();
  for (const auto& [name, facts] : nodes) {
    if (auto names = fleet.claimants(name); !names.empty()) claimants[name] = std::move(names);
  }
  return changes;
}

void Outcome::replace_driver_views(const std::function<DriverViewPtr(const DriverViewPtr&)>& replacement) {
  const auto replace = [&](DriverViewPtr& view) { view = view ? replacement(view) : nullptr; };
  for (DriverViewPtr& view : drivers) replace(view);
  for (auto& [uid, of_driver] : findings) replace(of_driver.view);
  for (auto& [name, facts] : nodes) {
    replace(facts.assignment.driver);
    replace(facts.assignment.slot_owner);
  }
}

std::string first_difference(Outcome a, Outcome b) {
  Interner<DriverView> driver_view;
  Interner<PoolView> pool_view;
  Interner<Rendered, SameRendering> rendering;
  for (Outcome* outcome : {&a, &b}) {
    outcome->replace_driver_views(std::ref(driver_view));
    for (auto& [name, pool] : outcome->pools) pool.rendered = rendering(pool.rendered);
    for (auto& [name, facts] : outcome->nodes) {
      facts.assignment.pool = pool_view(facts.assignment.pool);
      facts.assignment.running = pool_view(facts.assignment.running);
      facts.assignment.former = pool_view(facts.assignment.former);
    }
  }
  // A node's epoch counts resolves, so it is left out.
  const auto same_facts = [](const NodeFacts& x, const NodeFacts& y) {
    return x.node == y.node && x.pods == y.pods && x.assignment == y.assignment;
  };
  if (a.summary != b.summary) return "the summary";
  if (a.claimants != b.claimants) return "the claimants";
  if (a.rollout_policies != b.rollout_policies) return "the RolloutPolicies";
  if (a.drivers != b.drivers) return "the views of the drivers";
  if (const auto name = first_differing_key(a.pools, b.pools); !name.empty()) return "pool " + name;
  if (const auto name = first_differing_key(a.nodes, b.nodes, same_facts); !name.empty())
    return fmt::format("node {}: {} against {}", name, route_of(a, name), route_of(b, name));
  if (const auto uid = first_differing_key(a.findings, b.findings); !uid.empty()) return "the findings of " + uid;
  return a.dtk != b.dtk ? "the Driver Toolkit's facts" : "";
}

}  // namespace gpufleet::rules::histories
