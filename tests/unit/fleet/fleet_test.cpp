#include "rules/fleet/fleet.hpp"

#include <gmock/gmock.h>

#include "base/fingerprint.hpp"
#include "rules/pools/scheduling_gate.hpp"
#include "rules/rollout/status.hpp"
#include "rules/upgrade/node_step.hpp"
#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

using PoolAction = DaemonSetWrite::Action;

/// A Fleet, with just enough of a server to store its DaemonSets.
class SmallFleet : public testing::Test {
 protected:
  static Json driver_spec(const std::string& version) {
    return {{"repository", "example.org"},
            {"image", "driver"},
            {"version", version},
            {"manager", {{"repository", "example.org"}, {"image", "manager"}, {"version", "1"}}}};
  }

  ObjectPtr put(const kube::Resource& kind, const std::string& name, Json body) {
    body["metadata"]["name"] = name;
    body["metadata"]["uid"] = "uid-" + name;
    const ObjectPtr& before = stored[{kind, name}];
    const std::int64_t generation =
        !before ? 1 : before->generation + (at(before->body, {"spec"}) != at(body, {"spec"}) ? 1 : 0);
    body["metadata"]["generation"] = body["status"]["observedGeneration"] = generation;
    auto object = samples::share(
        Object{.kind = kind, .name = name, .uid = "uid-" + name, .version = 1, .generation = generation, .body = body});
    fleet.apply({stored[{kind, name}] = object});
    return object;
  }

  void put_driver(const std::string& name, const Json& more, const std::string& version = "1.0") {
    Json spec = driver_spec(version);
    spec.update(more);
    put(rules::nvidia_drivers, name, {{"spec", spec}});
  }

  void put_policy(bool use_nvidia_drivers) {
    Json driver = driver_spec("1.0");
    driver["useNvidiaDriverCRD"] = use_nvidia_drivers;
    put(rules::cluster_policies, "policy", {{"spec", {{"driver", driver}}}});
  }

  void put_daemon_set(const std::string& name, const Json& body) {
    put(kube::daemon_sets, name, body);
    const std::string hash = fingerprint(to_text(body["spec"]["template"]));
    put(kube::controller_revisions, name + hash,
        {{"metadata",
          {{"labels", {{label::revision_hash, hash}}},
           {"ownerReferences", {{{"uid", "uid-" + name}, {"controller", true}}}}}},
         {"data", {{"spec", {{"template", body["spec"]["template"]}}}}}});
  }

  void put_node(const std::string& name, const StringMap& labels = {}) {
    fleet.apply({samples::share(samples::gpu_node(name, labels))});
  }

  /// Labels the node as it is assigned, and starts its pool's current pod.
  void serve(const std::string& name, StringMap labels = {}) {
    const Assignment assignment = nodes.at(name).assignment;
    const PoolView& pool = *assignment.pool;
    labels.insert({{label::owner, assignment.owner},
                   {label::pool, pool.label},
                   {label::gpu_present, "true"},
                   {label::deploy_driver, "true"}});
    Node node = samples::gpu_node(name, labels);
    node.annotations = Labels(StringMap{{annotation::platform, pool.key.text()}});
    node.taints = taints;
    fleet.apply({samples::share(node)});
    fleet.apply({samples::share(Pod{.uid = "pod-" + name,
                                    .node = name,
                                    .scheduled = true,
                                    .daemon_set = pool.name,
                                    .daemon_set_uid = pool.daemon_set_uid,
                                    .app = pool.app,
                                    .revision_hash = *pool.target->current.begin(),
                                    .phase = Phase::running,
                                    .ready = true})});
    settle();
  }

  FleetChanges resolve() {
    FleetChanges changes = fleet.resolve();
    for (const auto& change : changes.nodes) nodes[change.facts.node->name] = change.facts;
    for (const auto& findings : changes.drivers) drivers[findings.source->name] = findings;
    for (const auto& change : changes.pools) pools[change->name] = change;
    for (const auto& name : changes.pools_gone) pools.erase(name);
    return changes;
  }

  /// Applies creations and patches until none is needed.
  void settle() {
    for (int turn = 0; turn < 10; ++turn) {
      resolve();
      bool wrote = false;
      for (const auto& [name, change] : pools) {
        const DaemonSetWrite& write = change->write;
        if (write.body.is_null()) continue;
        put_daemon_set(name, write.action == PoolAction::create ? write.body : change->live->body.patch(write.body));
        wrote = true;
      }
      if (!wrote) return;
    }
    throw std::logic_error("the DaemonSets never come to rest");
  }

  /// One node "n", served by the default driver "main".
  void start() {
    put_node("n");
    put_driver("main", {{"default", true}});
    settle();
    serve("n");
  }

  const Assignment& of(const std::string& node) const { return nodes.at(node).assignment; }
  const DaemonSetChange& pool_of(const std::string& node) const { return *pools.at(of(node).pool->name); }
  std::string image_of(const std::string& node) const { return of(node).pool->target->facts.image; }
  bool is_gated() const { return has_scheduling_gate(at(pool_of("n").live->body, {"spec", "template"})); }
  template <class Change>
  void edit_daemon_set(Change change) {
    Json body = pool_of("n").live->body;
    change(body);
    put_daemon_set(pool_of("n").name, body);
  }

  Fleet fleet{"operator", ""};
  std::vector<Taint> taints;  // of the nodes that are served
  std::map<std::pair<kube::Resource, std::string>, ObjectPtr> stored;
  std::map<std::string, NodeFacts> nodes;
  std::map<std::string, DriverFindings> drivers;
  std::map<std::string, DaemonSetChangePtr> pools;
};

TEST_F(SmallFleet, EachSystemGetsAPoolAndANodeWithNoGpuGetsNothing) {
  put_node("noble", {{label::os_version, "24.04"}});
  put_node("cpu", {{samples::gpu_feature, ""}});
  start();
  EXPECT_EQ(image_of("n"), "example.org/driver:1.0-ubuntu22.04");
  EXPECT_EQ(image_of("noble"), "example.org/driver:1.0-ubuntu24.04");
  EXPECT_FALSE(nodes.contains("cpu"));
}

TEST_F(SmallFleet, ANewNodeConcernsNoOtherAndAStatusWriteConcernsNoNode) {
  start();
  put_node("late");
  EXPECT_EQ(resolve().nodes.size(), 1);
  Json body = drivers.at("main").source->body;
  body["status"]["state"] = "ready";
  put(rules::nvidia_drivers, "main", body);
  EXPECT_THAT(resolve().nodes, testing::IsEmpty());
}

TEST_F(SmallFleet, AnotherDriversChangeRendersNothingAgainButTheClusterPolicysHostRootDoes) {
  start();
  const auto before = pool_of("n").rendered;
  put_driver("other", {{"nodeSelector", {{"other", "1"}}}});
  settle();
  EXPECT_EQ(pool_of("n").rendered, before);
  put(rules::cluster_policies, "policy",
      {{"spec", {{"driver", {{"useNvidiaDriverCRD", true}}}, {"hostPaths", {{"rootFS", "/other-root"}}}}}});
  settle();
  EXPECT_THAT(to_text(pool_of("n").live->body), testing::HasSubstr("/other-root"));
}

TEST_F(SmallFleet, APoolHasNoTargetWhileItNeedsANewTemplate) {
  start();
  put_driver("main", {{"default", true}}, "2.0");
  resolve();
  EXPECT_TRUE(pool_of("n").write.changes_digest);
  EXPECT_FALSE(of("n").pool->target);
  put_driver("main", {{"default", true}}, "1.0");
  resolve();
  EXPECT_TRUE(of("n").pool->target);
}

TEST_F(SmallFleet, TheTemplateHasTheGateForAsLongAsANodeHasAnotherLoaded) {
  start();
  EXPECT_FALSE(is_gated());
  put_driver("main", {{"default", true}}, "2.0");
  settle();
  EXPECT_TRUE(is_gated());
  serve("n");
  EXPECT_FALSE(is_gated());
  EXPECT_TRUE(of("n").pool->target->current.contains(nodes.at("n").pods.front()->revision_hash))
      << "the gate is no change of the template";
}

TEST_F(SmallFleet, ANodeWhoseDriverIsTurnedOffKeepsNoGateInPlace) {
  start();
  serve("n", {{label::deploy_driver, "false"}});
  put_driver("main", {{"default", true}}, "2.0");
  settle();
  EXPECT_FALSE(is_gated());
}

TEST_F(SmallFleet, ARefusalOfPodsCountsOnlyWhileANodeLacksOne) {
  start();
  put(kube::events, "refusal", {{"involvedObject", {{"uid", pool_of("n").live->uid}}}, {"message", "exceeded quota"}});
  put_node("late", {{label::deploy_driver, "true"}});
  resolve();
  EXPECT_THAT(of("n").pool->pod_refusal, testing::HasSubstr("exceeded quota"));
  fleet.apply({nodes.at("late").node, /*gone=*/true});
  resolve();
  EXPECT_EQ(of("n").pool->pod_refusal, "");
}

TEST_F(SmallFleet, ANodeThatLacksALabelWhichTheNewSpecNeedsKeepsItsPoolButIsNotUpToDate) {
  start();
  serve("n", {{label::kernel, ""}});
  put_driver("main", {{"default", true}, {"usePrecompiled", true}});
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:1.0-ubuntu22.04");
  EXPECT_THAT(of("n").pool_problem, testing::HasSubstr(label::kernel));
  EXPECT_FALSE(report_of(nodes.at("n")).settled);
}

TEST_F(SmallFleet, APrecompiledNodeThatLosesItsKernelLabelIsServedAsBefore) {
  put_node("n", {{label::kernel, "6.8.0-1"}});
  put_driver("main", {{"default", true}, {"usePrecompiled", true}});
  settle();
  serve("n", {{label::kernel, ""}});
  EXPECT_EQ(of("n").pool_problem, "");
  EXPECT_EQ(of("n").pool->key.kernel, "6.8.0-1");
}

TEST_F(SmallFleet, WithoutAutoUpgradeThereIsNoGate) {
  start();
  put_driver("main", {{"default", true}, {"upgradePolicy", {{"autoUpgrade", false}}}}, "2.0");
  settle();
  EXPECT_FALSE(is_gated());
}

TEST_F(SmallFleet, NoNodeReliesOnAGateThatIsMissingOrBeingRemoved) {
  start();
  put_driver("main", {{"default", true}}, "2.0");
  settle();
  fleet.set_removing_gate(*pool_of("n").live);
  resolve();
  EXPECT_FALSE(of("n").pool->target);
  ASSERT_TRUE(pool_of("n").write.removes_gate) << "a write that may yet land is seen through";
  put_daemon_set(pool_of("n").name, pool_of("n").live->body.patch(pool_of("n").write.body));
  resolve();
  EXPECT_FALSE(of("n").pool->target);
  settle();
  EXPECT_TRUE(is_gated());
  EXPECT_TRUE(of("n").pool->target);
}

TEST_F(SmallFleet, NoTemplateIsWrittenThatWouldEndARunningDriverPod) {
  taints = {{"dedicated", "ml", true}};
  put_node("n");
  put_driver("main", {{"default", true}, {"tolerations", {{{"key", "dedicated"}, {"operator", "Exists"}}}}});
  settle();
  serve("n");
  const ObjectPtr before = pool_of("n").live;
  put_driver("main", {{"default", true}});
  settle();
  EXPECT_EQ(pool_of("n").live, before);
  EXPECT_THAT(drivers.at("main").message, testing::HasSubstr("the taint dedicated=ml:NoExecute of node n"));
  taints.clear();
  serve("n");
  EXPECT_THAT(to_text(pool_of("n").live->body.at("spec")), testing::Not(testing::HasSubstr("dedicated")));
}

TEST_F(SmallFleet, AVgpuManagerIsUpgradedOnlyWhereAPolicyAsksForThat) {
  put_driver("host", {{"driverType", "vgpu-host-manager"}});
  resolve();
  EXPECT_FALSE(drivers.at("host").view->policy.auto_upgrade);
  put_driver("host", {{"driverType", "vgpu-host-manager"}, {"upgradePolicy", {{"maxParallelUpgrades", 2}}}});
  resolve();
  EXPECT_TRUE(drivers.at("host").view->policy.auto_upgrade);
}

TEST_F(SmallFleet, OnePolicyIsEnoughToForbidRestartsInPlace) {
  start();
  put(rules::rollout_policies, "lenient", {{"spec", {{"restartInPlace", "Allow"}}}});
  resolve();
  EXPECT_TRUE(of("n").driver->limits.restart_in_place);
  put(rules::rollout_policies, "strict", {{"spec", {{"restartInPlace", "Never"}}}});
  resolve();
  EXPECT_FALSE(of("n").driver->limits.restart_in_place);
}

TEST_F(SmallFleet, RepairingAHandEditAfterARollbackDoesNotBringTheAbandonedTemplateBack) {
  start();
  put_driver("main", {{"default", true}}, "2.0");
  settle();
  fleet.roll_back("main", of("n").driver->spec_hash);
  settle();
  edit_daemon_set([](Json& body) {
    body["metadata"]["annotations"][annotation::applied] = "unknown";
    body["spec"]["template"]["spec"]["hostPID"] = false;
  });
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:1.0-ubuntu22.04");
  EXPECT_TRUE(flag_at(pool_of("n").live->body, {"spec", "template", "spec", "hostPID"}));
}

TEST_F(SmallFleet, InAConflictOwnersStayAndOnlyAnUndisputedNewNodeGetsOne) {
  start();
  put_driver("a", {{"nodeSelector", {{"a", "1"}}}});
  put_driver("b", {{"nodeSelector", {{"b", "1"}}}});
  serve("n", {{"a", "1"}});
  put_node("both", {{"a", "1"}, {"b", "1"}});
  put_node("clear", {{"b", "1"}});
  put_node("plain");
  resolve();
  EXPECT_EQ(std::tuple(of("n").owner, of("both").owner, of("clear").owner, of("plain").owner),
            std::tuple("main", "", "b", ""));
  EXPECT_EQ(drivers.at("a").reason, StatusReason::conflicting_node_selector);
  EXPECT_EQ(drivers.at("main").state, std::nullopt);
  put_node("both");
  resolve();
  EXPECT_EQ(std::pair(of("n").owner, of("plain").owner), std::pair(std::string("a"), std::string("main")));
}

TEST_F(SmallFleet, AnotherConflictingNodeChangesTheStatusButConcernsNoOtherNode) {
  start();
  put_driver("main", {{"default", false}});
  put_driver("rival", {{"nodeSelector", {{"rival", "1"}}}});
  put_node("y", {{"rival", "1"}});
  settle();
  put_node("x", {{"rival", "1"}});
  EXPECT_EQ(resolve().nodes.size(), 1);
  EXPECT_THAT(drivers.at("main").message, testing::HasSubstr("node x:"));
}

TEST_F(SmallFleet, InAConflictEvenANodeThatHasLostItsGpuKeepsItsOwnerLabel) {
  start();
  put_driver("second", {{"default", true}});
  put_node("former", {{samples::gpu_feature, ""}, {label::owner, "main"}});
  resolve();
  EXPECT_TRUE(of("former").owner_frozen);
}

TEST_F(SmallFleet, AReadyDriverKeepsItsNodeWhenAllFeatureLabelsVanish) {
  start();
  const Assignment before = of("n");
  serve("n", {{samples::gpu_feature, ""}, {label::os_id, ""}, {label::os_version, ""}, {label::kernel, ""}});
  EXPECT_EQ(of("n"), before);
}

TEST_F(SmallFleet, TheNodesOfADriverThatWasDeletedWithoutItsDaemonSetStay) {
  start();
  fleet.apply({stored.at({rules::nvidia_drivers, "main"}), /*gone=*/true});
  resolve();
  EXPECT_TRUE(of("n").leave_unchanged);
  EXPECT_EQ(pools.begin()->second->write.action, PoolAction::none);
}

TEST_F(SmallFleet, ASpecThatCannotBeRenderedLeavesTheDaemonSetAndSaysWhy) {
  start();
  put_driver("main", {{"default", true}, {"kernelModuleConfig", {{"name", "options"}}}}, "2.0");
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:1.0-ubuntu22.04");
  EXPECT_THAT(drivers.at("main").message, testing::HasSubstr("options"));
  put(kube::config_maps, "options", {{"data", {{"nvidia.conf", ""}}}});
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:2.0-ubuntu22.04");
}

TEST_F(SmallFleet, AHandEditOfTheTemplateOrStrategyIsUndone) {
  start();
  const Json before = pool_of("n").live->body["spec"];
  edit_daemon_set([](Json& body) {
    body["spec"]["template"]["spec"]["containers"][0]["image"] = "other";
    body["spec"]["updateStrategy"]["type"] = "RollingUpdate";
  });
  settle();
  EXPECT_EQ(pool_of("n").live->body["spec"], before);
}

TEST_F(SmallFleet, ATemplateThatAnotherReleaseRenderedIsKeptUntilTheSpecChanges) {
  start();
  edit_daemon_set([](Json& body) {
    body["spec"]["template"]["metadata"]["labels"]["older"] = "release";
    body["metadata"]["annotations"][annotation::rendered] = "other";
    body["metadata"]["annotations"][annotation::applied] = template_facts(body["spec"]["template"]).hash.text();
  });
  const auto is_kept = [&] {
    settle();
    return at(pool_of("n").live->body, {"spec", "template", "metadata", "labels"}).contains("older");
  };
  EXPECT_TRUE(is_kept());
  put_driver("main", {{"default", true}, {"upgradePolicy", {{"maxParallelUpgrades", 7}}}});
  EXPECT_TRUE(is_kept());
  put_driver("main", {{"default", true}}, "2.0");
  EXPECT_FALSE(is_kept());
}

TEST_F(SmallFleet, ARollbackSkipsAVersionThatNotEveryNodeRanAndLastsUntilTheSpecChanges) {
  start();
  for (const char* version : {"2.0", "3.0"}) {
    put_driver("main", {{"default", true}}, version);
    settle();
  }
  fleet.roll_back("main", of("n").driver->spec_hash);
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:1.0-ubuntu22.04");
  EXPECT_TRUE(of("n").driver->revision.rolled_back && of("n").pool->rolled_back);
  const DriverStatus status = *driver_status(drivers.at("main"), {.view = of("n").driver});
  EXPECT_EQ(std::pair(status.state, status.reason), std::pair(StatusState::not_ready, StatusReason::rolled_back));
  put_driver("main", {{"default", true}}, "4.0");
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:4.0-ubuntu22.04");
  EXPECT_FALSE(of("n").driver->revision.rolled_back);
}

/// The driver "main" under a policy with one stage.
class StagedFleet : public SmallFleet {
 protected:
  StagedFleet() {
    start();
    put(rules::rollout_policies, "fleet", {{"spec", spec}});
  }

  void change_to(const std::string& version, const Json& more = Json::object()) {
    Json changes = more;
    changes["default"] = true;
    put_driver("main", changes, version);
    settle();
  }

  /// The policy's status says this of the driver's present spec.
  void report(rollout::Proof proof, std::int64_t halted_at = 0) {
    const DriverView& driver = *of("n").driver;
    const rollout::RolloutProgress progress{.driver_uid = driver.uid,
                                            .spec_hash = driver.spec_hash,
                                            .stage = proof < rollout::Proof::finished ? 1 : 0,
                                            .halted_at = halted_at,
                                            .sequence = revision().sequence,
                                            .proof = proof};
    put(rules::rollout_policies, "fleet",
        {{"spec", spec},
         {"status", rollout::policy_status_json({.drivers = {{.name = "main", .progress = progress}}})}});
    settle();
  }

  const RevisionStatus& revision() const { return of("n").driver->revision; }

  const Json spec = {{"stages", {{{"nodes", 1}, {"soak", "1h"}}}}};
};

TEST_F(StagedFleet, ASpecIsOnTrialAndGatedUntilItHasPassedAndAgainIfItHalts) {
  change_to("2.0");
  EXPECT_TRUE(of("n").pool->on_trial) << "before the policy has spoken of it";
  serve("n");
  report(rollout::Proof::none);
  EXPECT_TRUE(of("n").pool->on_trial && is_gated()) << "although every node runs it";
  report(rollout::Proof::passed);
  EXPECT_FALSE(of("n").pool->on_trial || is_gated());
  report(rollout::Proof::passed, /*halted_at=*/1);
  EXPECT_TRUE(of("n").pool->on_trial && is_gated());
}

TEST_F(StagedFleet, OnlyASpecThatHasPassedBecomesTheProvenOne) {
  change_to("2.0");
  serve("n");
  report(rollout::Proof::none);
  change_to("3.0");
  EXPECT_EQ(revision().proven_version, "1.0");
  report(rollout::Proof::passed);
  change_to("4.0");
  EXPECT_EQ(revision().proven_version, "3.0");
  report(rollout::Proof::passed, /*halted_at=*/1);
  change_to("5.0");
  EXPECT_EQ(revision().proven_version, "3.0");
  EXPECT_EQ(revision().sequence, 5);
}

TEST_F(StagedFleet, ARevertIsARollbackOnlyInMidRolloutAndIsItselfNeverRolledBack) {
  change_to("2.0");
  report(rollout::Proof::passed);
  change_to("1.0");
  EXPECT_TRUE(revision().reverted);
  EXPECT_FALSE(of("n").pool->on_trial);
  fleet.roll_back("main", of("n").driver->spec_hash);
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:1.0-ubuntu22.04");

  change_to("2.0");
  report(rollout::Proof::finished);
  change_to("1.0");
  EXPECT_FALSE(revision().reverted);
  EXPECT_TRUE(of("n").pool->on_trial);
}

TEST_F(StagedFleet, ARevertLastsUntilThePolicyHasSeenItFinish) {
  change_to("2.0");
  report(rollout::Proof::none);
  change_to("1.0");
  EXPECT_TRUE(revision().reverting) << "before the policy has spoken of it";
  report(rollout::Proof::passed);
  EXPECT_TRUE(revision().reverting);
  report(rollout::Proof::finished);
  EXPECT_FALSE(revision().reverting);
}

TEST_F(StagedFleet, NoPodIsJudgedWhileARevisionIsNewerThanTheDaemonSet) {
  const PoolView pool = *of("n").pool;
  ASSERT_TRUE(pool.target);
  put(kube::controller_revisions, "ahead",
      {{"metadata",
        {{"labels", {{label::revision_hash, "ahead"}}},
         {"ownerReferences", {{{"uid", pool.daemon_set_uid}, {"controller", true}}}}}},
       {"revision", 9},
       {"data", {{"spec", {{"template", {{"spec", {{"containers", {{{"image", "newer"}}}}}}}}}}}}});
  resolve();
  EXPECT_FALSE(of("n").pool->target);
}

TEST_F(StagedFleet, APoolThatIsNewDuringTheTrialHasTheProvenTemplateToo) {
  change_to("2.0");
  put_node("noble", {{label::os_version, "24.04"}});
  settle();
  const PoolView& pool = *of("noble").pool;
  EXPECT_EQ(image_of("noble"), "example.org/driver:2.0-ubuntu24.04");
  const auto& revisions = pool.target->revisions;
  EXPECT_TRUE(std::any_of(revisions.begin(), revisions.end(), [&](const auto& it) {
    return it.second.facts.hash == pool.proven && it.second.facts.image == "example.org/driver:1.0-ubuntu24.04";
  }));
}

TEST_F(StagedFleet, APoolThatIsLeftWithAnUnprovenTemplateStaysOnTrial) {
  change_to("2.0");
  const PoolView before = *of("n").pool;
  ASSERT_FALSE(before.proven.empty());
  change_to("3.0", {{"usePrecompiled", true}});
  const PoolViewPtr left = of("n").former;
  ASSERT_TRUE(left && left->name == before.name);
  EXPECT_TRUE(left->on_trial);
  EXPECT_EQ(left->proven, before.proven);
}

TEST_F(StagedFleet, APoolThatIsLeftWithTheProvenTemplateIsNotOnTrial) {
  change_to("2.0", {{"usePrecompiled", true}});
  ASSERT_TRUE(of("n").former);
  EXPECT_FALSE(of("n").former->on_trial);
}

TEST_F(StagedFleet, AnEditThatChangesThePoolsSendsNewNodesAndARollbackToTheOldOnes) {
  const std::string old_pool = of("n").pool->name;
  change_to("2.0", {{"usePrecompiled", true}});
  ASSERT_NE(of("n").pool->name, old_pool);
  put_node("late");
  settle();
  EXPECT_EQ(of("late").pool->name, old_pool);
  serve("n");
  fleet.roll_back("main", of("n").driver->spec_hash);
  settle();
  EXPECT_EQ(of("n").pool->name, old_pool);
  EXPECT_EQ(image_of("n"), "example.org/driver:1.0-ubuntu22.04");
}

TEST_F(StagedFleet, TheLastDaemonSetOutlivesItsNodesWhileItRemembersATrial) {
  change_to("2.0");
  const NodeFacts leaving = nodes.at("n");
  fleet.apply({leaving.pods.at(0), true});
  fleet.apply({leaving.node, true});
  resolve();
  EXPECT_EQ(pools.begin()->second->write.action, PoolAction::none);
  EXPECT_FALSE(drivers.at("main").in_use);
}

TEST_F(SmallFleet, ThereIsNoRollbackToATemplateThatNeverWorked) {
  put_node("n");
  for (const char* version : {"typo", "2.0"}) {
    put_driver("main", {{"default", true}}, version);
    settle();
  }
  fleet.roll_back("main", of("n").driver->spec_hash);
  settle();
  EXPECT_EQ(image_of("n"), "example.org/driver:2.0-ubuntu22.04");
  EXPECT_FALSE(of("n").driver->revision.rolled_back);
}

TEST_F(SmallFleet, TheClusterPolicysDaemonSetIsOrphanedOnlyOnceANodeHasAnOwner) {
  put_node("n");
  put_policy(false);
  settle();
  serve("n");
  const auto action = [&] { return pools.at("nvidia-driver-daemonset")->write.action; };
  put_policy(true);
  put_driver("main", {{"default", true}});
  settle();
  EXPECT_EQ(action(), PoolAction::none);
  put_node("n", {{label::owner, "main"}, {label::pool, "nvidia-driver-daemonset"}});
  resolve();
  EXPECT_EQ(action(), PoolAction::orphan);
}

TEST_F(SmallFleet, NoDaemonSetIsCreatedThatWouldAdoptAPodOnANodeThatItDoesNotSelect) {
  put_node("n");
  put_policy(false);
  fleet.apply({samples::share(Pod{.uid = "orphan", .node = "n", .scheduled = true, .app = "nvidia-driver-daemonset"})});
  resolve();
  EXPECT_EQ(pool_of("n").write.action, PoolAction::none);
  put_node("n", {{label::pool, "nvidia-driver-daemonset"}});
  resolve();
  EXPECT_EQ(pool_of("n").write.action, PoolAction::create);
}

TEST_F(SmallFleet, ADriverIsReadyOnlyWhenEveryNodeHasSettledOnItsCurrentSpec) {
  start();
  const DriverFindings& findings = drivers.at("main");
  EXPECT_FALSE(driver_status(findings, {.view = samples::share(*findings.view)}))
      << "a count made for another view is no answer";
  EXPECT_EQ(driver_status(findings, {.view = findings.view, .counts = {.expected = 2, .settled = 1}})->state,
            StatusState::not_ready);
  const DriverStatus ready = *driver_status(findings, {.view = findings.view, .counts = {.expected = 2, .settled = 2}});
  EXPECT_EQ(ready.state, StatusState::ready);

  Json live = Json::object();
  live.merge_patch(status_json(ready, *findings.source, {}, "operator", WallTime{}));
  const Json later = status_json(ready, *findings.source, live, "operator", WallTime{std::chrono::hours(1)});
  EXPECT_TRUE(status_agrees(later, live));
  for (const char* dropped : {"nodes", "observedGeneration"}) live.erase(dropped);
  EXPECT_TRUE(status_agrees(later, live));
  live["state"] = "notReady";
  EXPECT_FALSE(status_agrees(later, live));
}

Json operands_managed_in(const DriverFindings& findings) {
  const Json status = status_json(*driver_status(findings, {}), *findings.source, {}, "operator", WallTime{});
  for (const Json& condition : status["conditions"]) {
    if (condition["type"] == "OperandsManaged") return condition;
  }
  return {};
}

TEST_F(SmallFleet, AClusterPolicyNamesTheSectionsThatAreOnButIgnored) {
  put_node("n");
  put(rules::cluster_policies, "policy",
      {{"spec", {{"driver", {{"enabled", false}}}, {"toolkit", {{"enabled", false}}}, {"gfd", {{"enabled", true}}}}}});
  const FleetChanges changes = resolve();
  EXPECT_TRUE(changes.operands.sets.empty() && changes.operands.pod_sets.empty());
  const Json condition = operands_managed_in(drivers.at("policy"));
  EXPECT_EQ(text_at(condition, {"status"}), "False");
  EXPECT_THAT(text_at(condition, {"message"}),
              testing::AllOf(testing::HasSubstr("gfd"), testing::Not(testing::HasSubstr("toolkit"))));
}

TEST_F(SmallFleet, TheStandInGivesSlotsExactlyWhileTheClusterPolicysDriverDoesNot) {
  fleet.manage_operands({});
  put_node("n");
  put_policy(/*use_nvidia_drivers=*/false);
  resolve();
  EXPECT_EQ(of("n").rolled->stand_in, nullptr);
  EXPECT_TRUE(of("n").budget()->manages_operands);

  put_policy(/*use_nvidia_drivers=*/true);
  const FleetChanges changes = resolve();
  ASSERT_EQ(of("n").driver, nullptr);
  EXPECT_EQ(changes.views, std::vector{of("n").budget()});
  EXPECT_THAT(changes.views_gone, testing::IsEmpty());

  fleet.apply({stored.at({rules::cluster_policies, "policy"}), /*gone=*/true});
  EXPECT_THAT(resolve().views_gone, testing::ElementsAre(cluster_policy_driver));
  EXPECT_EQ(of("n").budget(), nullptr);
}

TEST_F(SmallFleet, OperandsAreManagedWithTheDriverTurnedOff) {
  fleet.manage_operands({{"VALIDATOR_IMAGE", "example.org/validator:1"}, {"GFD_IMAGE", "example.org/gfd:1"}});
  put_node("n");
  put(rules::cluster_policies, "policy", {{"spec", {{"driver", {{"enabled", false}}}}}});
  EXPECT_TRUE(resolve().operands.sets.contains("gfd"));
  EXPECT_EQ(of("n").operands, Operands::container);
  EXPECT_EQ(text_at(operands_managed_in(drivers.at("policy")), {"status"}), "True");
}

}  // namespace
}  // namespace gpufleet::rules
