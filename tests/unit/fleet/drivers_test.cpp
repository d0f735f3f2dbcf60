#include "rules/ownership/drivers.hpp"

#include <gmock/gmock.h>

#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

ObjectPtr driver_object(const std::string& uid, const Json& more = Json::object()) {
  Json spec{{"repository", "example.org"}, {"image", "driver"}, {"version", "1.0"}};
  spec.update(more);
  return samples::share(Object{.kind = nvidia_drivers, .name = "main", .uid = uid, .body = {{"spec", spec}}});
}

ObjectPtr policy_object(const std::string& name, const char* created, bool use_nvidia_drivers) {
  const Json body{{"metadata", {{"creationTimestamp", created}}},
                  {"spec", {{"driver", {{"useNvidiaDriverCRD", use_nvidia_drivers}}}}}};
  return samples::share(Object{.kind = cluster_policies, .name = name, .uid = "uid-" + name, .body = body});
}

PoolsOfDriver no_pools(DriverIndex /*driver*/) {
  return {};
}

TEST(Drivers, TheOldestClusterPolicySetsTheModeAndTheOthersAreIgnored) {
  Drivers drivers;
  drivers.apply(driver_object("1"), false);
  drivers.apply(policy_object("a", "2031-01-01T00:00:00Z", true), false);
  drivers.apply(policy_object("b", "2030-01-01T00:00:00Z", false), false);
  EXPECT_TRUE(drivers.read().settings);
  EXPECT_EQ(drivers.settings().mode, Mode::cluster_policy);
  EXPECT_THAT(drivers.in_force().by_id(), testing::ElementsAre(testing::Key(cluster_policy_driver)));

  drivers.update_views({}, no_pools);
  const auto findings = drivers.update_findings({}, no_pools, {}).changed;
  ASSERT_EQ(findings.size(), 3);
  EXPECT_EQ(findings[0].message, "the older ClusterPolicy b is in force");
  EXPECT_EQ(findings[2].message, "ClusterPolicy b does not set spec.driver.useNvidiaDriverCRD");
}

TEST(Drivers, AWriteOfTheStatusLeavesTheDriversInForceAsTheyAre) {
  Drivers drivers;
  drivers.apply(driver_object("1"), false);
  EXPECT_EQ(drivers.read().drivers.size(), 1);
  drivers.update_views({}, no_pools);
  drivers.update_findings({}, no_pools, {});
  drivers.apply(driver_object("1"), false);
  EXPECT_THAT(drivers.read().drivers, testing::IsEmpty());
  EXPECT_EQ(drivers.update_findings({}, no_pools, {}).changed.size(), 1);
  EXPECT_THAT(drivers.update_findings({}, no_pools, {}).changed, testing::IsEmpty());
}

TEST(Drivers, NeitherAnotherDriverNorThePolicysStatusMakesWorkForADriver) {
  Drivers drivers;
  const auto looked_at_after = [&](const kube::Resource& kind, const std::string& name, const Json& body) {
    drivers.apply(samples::share(Object{.kind = kind, .name = name, .uid = name, .body = body}), false);
    drivers.read();
    std::set<std::string> ids;
    const auto pools_of = [&](DriverIndex driver) {
      ids.insert(drivers.in_force()[driver].driver.id);
      return PoolsOfDriver{};
    };
    drivers.update_views({}, pools_of);
    drivers.update_findings({}, pools_of, {});
    return ids;
  };
  for (const char* name : {"b", "a", "c"})
    EXPECT_THAT(looked_at_after(nvidia_drivers, name, driver_object("")->body), testing::ElementsAre(name));
  Json policy = Json::parse(R"({"spec": {"drivers": ["a", "b"]}})");
  EXPECT_THAT(looked_at_after(rollout_policies, "careful", policy), testing::ElementsAre("a", "b"));
  policy["status"]["phase"] = "Idle";
  EXPECT_THAT(looked_at_after(rollout_policies, "careful", policy), testing::IsEmpty());
}

TEST(Drivers, WhatCannotBeReadKeepsItsLastValueButOnlyForTheSameDriver) {
  Drivers drivers;
  const auto view_after = [&](const ObjectPtr& object) {
    drivers.apply(object, false);
    drivers.read();
    drivers.update_views({}, no_pools);
    return *drivers.views().at(drivers.in_force().by_id().at("main"));
  };
  const DriverView sound = view_after(driver_object("1", {{"upgradePolicy", {{"maxParallelUpgrades", 7}}}}));
  ASSERT_FALSE(sound.spec_hash.empty());
  const Json spoilt{{"env", "no list"}, {"upgradePolicy", {{"maxUnavailable", "many"}}}};
  const DriverView held = view_after(driver_object("1", spoilt));
  EXPECT_NE(held.why_no_upgrades, "");
  EXPECT_EQ(held.spec_hash, sound.spec_hash);
  EXPECT_EQ(held.policy, sound.policy);

  const DriverView successor = view_after(driver_object("2", spoilt));
  EXPECT_TRUE(successor.spec_hash.empty());
  EXPECT_EQ(successor.policy, UpgradePolicy{.auto_upgrade = true});
}

TEST(Findings, AConflictComesBeforeAHoldAndThatBeforeAPoolsProblem) {
  ServingDriver serving{samples::share(DriverView{.why_no_upgrades = "hold"}), "conflict", {.problem = "pool"}};
  EXPECT_EQ(findings_in_force(nullptr, {}, serving).message, "conflict");
  serving.conflict = "";
  EXPECT_EQ(findings_in_force(nullptr, {}, serving).message, "hold");
  serving.view = samples::share(DriverView{});
  EXPECT_EQ(findings_in_force(nullptr, {}, serving).message, "pool");
  serving.pools = {.awaited_daemon_set = "set"};
  EXPECT_EQ(findings_in_force(nullptr, {}, serving).waiting, "waiting for DaemonSet set");
}

TEST(Findings, TheClusterPolicySumsUpTheNodesAndTheDrivers) {
  const auto message = [](const ClusterOverview& cluster) { return findings_of_cluster_policy({}, cluster).message; };
  EXPECT_EQ(message({}), "no node has the labels of Node Feature Discovery");
  EXPECT_EQ(message({.nodes = {.has_feature_labels = true}}), "no node has an NVIDIA GPU");
  EXPECT_EQ(message({.nodes = {.total = 2}}), "every NVIDIADriver is ready");
  EXPECT_EQ(message({.nodes = {.total = 2, .unowned = 1}}),
            "no NVIDIADriver matches 1 of the GPU nodes, so they get no driver pod");
  EXPECT_EQ(message({.nodes = {.total = 2}, .unready_drivers = {"a", "b"}}), "NVIDIADrivers not ready: a, b");
  EXPECT_EQ(message({.conflict = "conflict", .nodes = {.total = 2}, .unready_drivers = {"a"}}), "conflict");
  EXPECT_EQ(message({.mode = Mode::cluster_policy, .nodes = {.total = 2}}), "");
  EXPECT_TRUE(findings_of_cluster_policy({}, {.nodes = {.total = 2}, .awaits_drivers = true}).undecided);
}

}  // namespace
}  // namespace gpufleet::rules
