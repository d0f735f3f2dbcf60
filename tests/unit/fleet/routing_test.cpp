#include "rules/ownership/routing.hpp"

#include <gmock/gmock.h>

#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

/// The default driver "main" and the driver "team", each with one pool whose DaemonSet exists.
class Routing : public testing::Test {
 protected:
  using Freeze = OwnershipConflict::Freeze;
  static constexpr DriverIndex main_driver = 0;
  static constexpr DriverIndex team_driver = 1;

  PoolId add_pool(const std::string& name, DriverIndex driver) {
    const PoolId pool = pools.add(name, name);
    pools[pool].daemon_set = {
        .uid = "uid-" + name, .owner = drivers[driver].driver.id, .selects_on_pool = true, .has_wanted_selector = true};
    pools[pool].driver = driver;
    return pool;
  }

  void run_pod_of(const std::string& pool, bool ready = true) {
    pods = {
        samples::share(Pod{.scheduled = true, .daemon_set = pool, .daemon_set_uid = "uid-" + pool, .ready = ready})};
  }

  Route route(const StringMap& labels, const UpgradeRecord& record = {}) {
    Node node = samples::gpu_node("n", labels);
    node.annotations = Labels(StringMap{{annotation::upgrade, record.text()}});
    std::set<Platform> platforms;
    const NodeFacts facts{samples::share(node), pods};
    const NodeTraits traits = read_traits(*facts.node, platforms);
    const Classification kind = classify(facts, traits, {}, Claims(drivers));
    const NodeToRoute routed{traits, kind, pods};
    const RoutingInputs inputs{mode, freeze, drivers, pools};

    const OwnerChoice owner = choose_owner(routed, inputs);
    PoolOffer offer =
        std::optional(OfferedPool{owner.driver == team_driver ? team_pool : main_pool, label::deploy_driver});
    if (!can_name_pools) offer = failure("no kernel");
    Route chosen = choose_route(routed, owner, owner.driver ? &offer : nullptr, inputs);
    awaited = awaited_labels(routed, chosen, pools);
    return chosen;
  }

  Mode mode = Mode::nvidia_driver;
  Freeze freeze = Freeze::none;
  DriversInForce drivers{{.driver = {.id = "main", .is_default = true}},
                         {.driver = {.id = "team", .node_selector = {{"team", "1"}}}}};
  PoolDirectory pools;
  PoolId main_pool = add_pool("main-pool", main_driver);
  PoolId team_pool = add_pool("team-pool", team_driver);
  bool can_name_pools = true;
  std::vector<PodPtr> pods;
  std::optional<PoolId> awaited;
};

TEST_F(Routing, ANewNodeGoesToItsClaimantsPoolWhichAwaitsItsLabels) {
  const Route chosen = route({{"team", "1"}});
  EXPECT_TRUE(chosen.owned);
  EXPECT_EQ(chosen.driver, team_driver);
  EXPECT_EQ(chosen.pool, team_pool);
  EXPECT_EQ(awaited, team_pool);
  route({{"team", "1"}, {label::pool, "team-pool"}});
  EXPECT_FALSE(awaited);
}

TEST_F(Routing, ARelabelledNodeMovesUnlessOwnersAreFrozenOrItsOwnerCannotClaim) {
  run_pod_of("team-pool");
  const StringMap labels{{label::owner, "team"}};
  EXPECT_EQ(route(labels).pool, main_pool);
  EXPECT_EQ(route(labels).running, team_pool);
  freeze = Freeze::existing_owners;
  EXPECT_EQ(route(labels).pool, team_pool);
  EXPECT_TRUE(route(labels).owner_frozen);
  freeze = Freeze::none;
  drivers[team_driver].can_claim = false;
  EXPECT_EQ(route(labels).pool, team_pool);
}

TEST_F(Routing, InAConflictANodeInFlightFinishesItsMoveOnTheSlotThatItHolds) {
  freeze = Freeze::all_owners;
  const StringMap labels{{label::owner, "main"}, {label::upgrade_state, "pod-restart-required"}};
  const Route chosen = route(labels, {.slot = "main", .owner = "team"});
  EXPECT_EQ(chosen.driver, team_driver);
  EXPECT_EQ(chosen.slot_owner, main_driver);
  EXPECT_FALSE(chosen.owner_frozen);
  EXPECT_TRUE(route(labels, {.owner = "deleted"}).leave_unchanged);
}

TEST_F(Routing, InAConflictANodeThatHasLostItsOwnerLabelsIsNotNew) {
  freeze = Freeze::existing_owners;
  EXPECT_EQ(route({{"team", "1"}}).driver, team_driver);
  run_pod_of("main-pool");
  EXPECT_TRUE(route({{"team", "1"}}).leave_unchanged);
}

TEST_F(Routing, ANodeLosesItsGpuOnlyOnceItsDriverStopsWorkingAndLeavesWithinABudget) {
  const StringMap labels{{samples::gpu_feature, ""}, {label::owner, "main"}};
  run_pod_of("main-pool");
  EXPECT_EQ(route(labels).pool, main_pool);
  run_pod_of("main-pool", /*ready=*/false);
  const Route leaving = route(labels);
  EXPECT_FALSE(leaving.pool || leaving.owned || leaving.leave_unchanged);
  EXPECT_EQ(leaving.driver, main_driver);
  pools[main_pool].driver.reset();
  EXPECT_TRUE(route(labels).leave_unchanged);
}

TEST_F(Routing, ADriverThatCannotNameAPoolKeepsOnlyTheNodesThatItHas) {
  can_name_pools = false;
  run_pod_of("main-pool");
  EXPECT_EQ(route({}).pool, main_pool);
  EXPECT_EQ(route({{"team", "1"}}).pool_problem, "driver team cannot serve the node: no kernel");
}

TEST_F(Routing, WithDriversTurnedOffEveryNodeIsLeftUnchanged) {
  mode = Mode::disabled;
  EXPECT_TRUE(route({}).leave_unchanged);
}

}  // namespace
}  // namespace gpufleet::rules
