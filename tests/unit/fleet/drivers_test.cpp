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

TEST(Drivers, TheOldestClusterPolicySetsTheModeAndTheOthersAreIgnored) {
  Drivers drivers;
  drivers.apply(driver_object("1"), false);
  drivers.apply(policy_object("a", "2031-01-01T00:00:00Z", true), false);
  drivers.apply(policy_object("b", "2030-01-01T00:00:00Z", false), false);
  EXPECT_TRUE(drivers.read().settings);
  EXPECT_EQ(drivers.settings().mode, Mode::cluster_policy);
  ASSERT_EQ(drivers.in_force().size(), 1);
  EXPECT_EQ(drivers.in_force()[0].driver.id, cluster_policy_driver);

  drivers.update_views({}, {PoolsOfDriver{}});
  const auto findings = drivers.findings({}, {PoolsOfDriver{}}, {});
  ASSERT_EQ(findings.size(), 3);
  EXPECT_EQ(findings[0].message, "the older ClusterPolicy b is in force");
  EXPECT_EQ(findings[2].message, "ClusterPolicy b does not set spec.driver.useNvidiaDriverCRD");
}

TEST(Drivers, AWriteOfTheStatusLeavesTheDriversInForceAsTheyAre) {
  Drivers drivers;
  drivers.apply(driver_object("1"), false);
  EXPECT_TRUE(drivers.read().in_force);
  drivers.apply(driver_object("1"), false);
  const Drivers::Changes changes = drivers.read();
  EXPECT_TRUE(changes.statuses);
  EXPECT_FALSE(changes.in_force);
  EXPECT_FALSE(drivers.read().statuses);
}

TEST(Drivers, WhatCannotBeReadKeepsItsLastValueButOnlyForTheSameDriver) {
  Drivers drivers;
  const auto view_after = [&](const ObjectPtr& object) {
    drivers.apply(object, false);
    drivers.read();
    drivers.update_views({}, {PoolsOfDriver{}});
    return *drivers.views().at(0);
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
  EXPECT_EQ(findings_in_force(nullptr, {}, serving).waiting,
            "waiting for DaemonSet set");
}

TEST(Findings, TheClusterPolicySumsUpTheNodesAndTheDrivers) {
  const auto message = [](const ClusterOverview& cluster) { return findings_of_cluster_policy({}, cluster).message; };
  EXPECT_EQ(message({}), "no node has the labels of Node Feature Discovery");
  EXPECT_EQ(message({.nodes = {.has_feature_labels = true}}), "no node has an NVIDIA GPU");
  EXPECT_EQ(message({.nodes = {.total = 2}}), "every NVIDIADriver is ready");
  EXPECT_EQ(message({.nodes = {.total = 2, .unowned = 1}}),
            "no NVIDIADriver matches 1 of the GPU nodes; any driver on them stays");
  EXPECT_EQ(message({.nodes = {.total = 2}, .unready_drivers = {"a", "b"}}), "NVIDIADrivers not ready: a, b");
  EXPECT_EQ(message({.conflict = "conflict", .nodes = {.total = 2}, .unready_drivers = {"a"}}), "conflict");
  EXPECT_EQ(message({.mode = Mode::cluster_policy, .nodes = {.total = 2}}), "");
  EXPECT_TRUE(findings_of_cluster_policy({}, {.nodes = {.total = 2}, .awaits_drivers = true}).undecided);
}

}  // namespace
}  // namespace gpufleet::rules
