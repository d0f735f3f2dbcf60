#include "tests/unit/reports/world.hpp"

namespace gpufleet::reports {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Plan = World;

StringMap effects_in(const Json& plan) {
  StringMap effects;
  for (const Json& field : plan["objects"][0]["fields"]) effects[field["path"]] = field["effect"];
  return effects;
}

std::vector<Names> batches_in(const Json& plan) {
  std::vector<Names> batches;
  for (const Json& batch : plan["batches"]) batches.push_back(batch["nodes"]);
  return batches;
}

Json disruption_budget(const std::string& name, const Json& labels, int allowed) {
  return {{"metadata", {{"name", name}, {"namespace", "jobs"}}},
          {"spec", {{"selector", {{"matchLabels", labels}}}}},
          {"status", {{"disruptionsAllowed", allowed}}}};
}

TEST_F(Plan, NotesWhatIsValidButLikelyAMistake) {
  const Json made = plan({policy({{"drivers", {"mian"}}}), driver("beta", {{"nodeSelector", {{"pool", "typo"}}}}),
                          driver("main", {{"upgradePolicy", {{"maxUnavailable", "0%"}}}})});
  EXPECT_THAT(made["notes"].get<Names>(),
              ElementsAre(HasSubstr("beta would serve no node"), HasSubstr("mian"), HasSubstr("maxUnavailable of 0")));
}

TEST_F(Plan, NotesAPolicyThatCannotWork) {
  const auto notes_on = [&](const char* spec) { return plan({policy(Json::parse(spec))})["notes"].get<Names>(); };
  EXPECT_THAT(notes_on(R"({"topology": {"key": "rack"}, "stages": [{"selector": "pool=b"}, {"selector": "pool=c"}],
                           "failure": {"maxFailedNodes": 3}})"),
              ElementsAre(HasSubstr("none of its nodes has the label rack"), HasSubstr("stops at stage 2"),
                          HasSubstr("maxFailedNodes is 3, but its budget lets only 2 nodes")));
  EXPECT_THAT(notes_on(R"({"topology": {"key": "pool"}, "stages": [{"nodes": 1}], "failure": {"maxFailedNodes": 2}})"),
              ElementsAre(HasSubstr("its first stage lets only 1 node")));
  EXPECT_THAT(notes_on(R"({"stages": [{"nodes": 5}, {"nodes": 2}]})"),
              ElementsAre(HasSubstr("stage 2 upgrades no node")));
  EXPECT_THAT(notes_on(R"({"topology": {"key": "pool"}, "stages": [{"nodes": 2}], "failure": {"maxFailedNodes": 2}})"),
              IsEmpty());
  EXPECT_THAT(notes_on(R"({"deadline": "1h", "stages": [{"nodes": 100, "soak": "2h"}]})"), IsEmpty());
  EXPECT_THAT(notes_on(R"({"deadline": "1h", "stages": [{"nodes": 2, "soak": "2h"}], "workloads": {"notice": "1h"}})"),
              ElementsAre(HasSubstr("its soaks take 2h"), HasSubstr("a notice takes 1h")));
  EXPECT_THAT(notes_on(R"({"drivers": ["later"], "deadline": "1h", "stages": [{"nodes": 100, "soak": "2h"}]})"),
              testing::Contains(HasSubstr("its soaks take 2h")));
}

TEST_F(Plan, ANodeThatHasLostItsDriverUnderAJobIsClearedBeforeItGetsAnother) {
  install(driver("team", {{"version", "2.0"}, {"nodeSelector", {{"pool", "b"}}}}));
  for (const char* name : {"n2", "n3"}) {
    const PodPtr pod = snapshot.nodes().at(name).pods.at(0);
    edit_node(name, {{label::pool, "deleted"}}, {{annotation::loaded, "gone@" + pod->digest.text()}});
    snapshot.apply({pod, /*gone=*/true});
  }
  add_job("train", "n2");
  const Json made = plan({});
  EXPECT_THAT(nodes_with(made, "action", "upgrade"), ElementsAre("n2"));
  EXPECT_THAT(nodes_with(made, "action", "install"), ElementsAre("n3"));
  EXPECT_EQ(made["summary"]["evictions"], 1);
}

TEST_F(Plan, NotesNodesWhoseFabricManagerARestartInPlaceWouldStop) {
  edit_node("n1", {{"nvidia.com/gpu.product", "NVIDIA-A100-SXM4-80GB"}});
  const ObjectPtr cosmetic = driver("main", {{"priorityClassName", "high"}});
  EXPECT_THAT(plan({cosmetic})["notes"].get<Names>(), ElementsAre(HasSubstr("node n1 would restart in place")));
  const Json careful = plan({cosmetic, policy({{"restartInPlace", "Never"}})});
  EXPECT_THAT(careful["notes"].get<Names>(), IsEmpty());
  EXPECT_EQ(careful["summary"]["upgrades"], 4);
}

TEST_F(Plan, TheSameManifestChangesNothing) {
  const PlanReport made = typed_plan({driver("main", Json::object())});
  EXPECT_EQ(text_of(made, {}, false).text(), "NVIDIADriver/main is unchanged\n\nNo node would change.\n");
  EXPECT_EQ(workload_reads, 0);
}

TEST_F(Plan, ANewVersionUpgradesEveryNodeWithinTheBudgetAndEvictsOnlyGpuPods) {
  add_job("train", "n1");
  add_job("web", "n1").uses_gpu = false;
  pdbs.push_back(disruption_budget("guard", {{"app", "train"}}, 0));
  const PlanReport made = typed_plan({driver("main", {{"version", "2.0"}, {"labels", {{"team", "ml"}}}})});
  EXPECT_EQ(text_of(made, {}, false).text(), R"(NVIDIADriver/main would be changed
  spec.labels.team: (unset) -> "ml" (changes the pod only)
  spec.version: "1.0" -> "2.0" (changes the digest)

Full upgrade: 4 nodes
  1.0-ubuntu22.04 -> 2.0-ubuntu22.04, as the driver's digest changes: n0, n1, n2, n3

Evicted: 1 pod
  jobs/train on n1

Interrupted: 1 job
  jobs/train: 1 GPU on 1 node, about 0.7 GPU-hours

PodDisruptionBudgets in the way
  jobs/guard allows no disruption, so it would block n1

Batches: 2
  1: n0, n1
  2: n2, n3

Cost: about 0.7 GPU-hours
  0.7 of work done again, if each job is interrupted once, saves its work every 1h and restarts in 10m
  0.0 of idle GPUs, if a node takes 10m

4 full upgrades, 0 restarts in place, 0 changes of owner, 1 eviction.
)");
}

TEST_F(Plan, ACosmeticChangeRestartsInPlaceAndReadsNoWorkloads) {
  add_job("train", "n1");
  const Json made =
      plan({driver("main", {{"priorityClassName", "high"}, {"upgradePolicy", {{"maxParallelUpgrades", 3}}}})});
  EXPECT_THAT(nodes_with(made, "action", "restartInPlace"), ElementsAre("n0", "n1", "n2", "n3"));
  EXPECT_EQ(effects_in(made),
            (StringMap{{"spec.priorityClassName", "template"}, {"spec.upgradePolicy.maxParallelUpgrades", "other"}}));
  EXPECT_THAT(batches_in(made), ElementsAre(Names{"n0", "n1", "n2"}, Names{"n3"}));
  EXPECT_EQ(made["summary"]["evictions"], 0);
  EXPECT_EQ(workload_reads, 0);
}

TEST_F(Plan, ARemovedFieldIsNamedWithItsEffect) {
  install(driver("main", {{"rdma", {{"enabled", true}}}, {"labels", {{"7", "x"}}}}));
  const Json made = plan({driver("main", {{"rdma", nullptr}, {"labels", nullptr}})});
  EXPECT_EQ(effects_in(made), (StringMap{{"spec.rdma.enabled", "digest"}, {"spec.labels.7", "template"}}));
}

TEST_F(Plan, ASecondDriverTakesOnlyItsNodes) {
  const Json made = plan({driver("beta", {{"version", "2.0"}, {"nodeSelector", {{"pool", "b"}}}})});
  EXPECT_EQ(made["objects"][0]["action"], "create");
  EXPECT_THAT(nodes_with(made, "fromOwner", "main"), ElementsAre("n2", "n3"));
  EXPECT_THAT(nodes_with(made, "toOwner", "beta"), ElementsAre("n2", "n3"));
  EXPECT_THAT(nodes_with(made, "action", "upgrade"), ElementsAre("n2", "n3"));
  EXPECT_TRUE(made["conflict"].is_null());
}

TEST_F(Plan, AConflictNamesItsNodesAndMovesNone) {
  const Json selector{{"nodeSelector", {{"pool", "b"}}}};
  const Json made = plan({driver("x", selector), driver("y", selector)});
  EXPECT_EQ(made["conflict"]["nodes"],
            Json::parse(R"([{"name": "n2", "drivers": ["x", "y"]}, {"name": "n3", "drivers": ["x", "y"]}])"));
  EXPECT_THAT(made["nodes"], IsEmpty());
  EXPECT_THAT(made["problems"], IsEmpty());
}

TEST_F(Plan, ASecondDefaultIsAConflict) {
  EXPECT_THAT(text_at(plan({driver("other", {{"default", true}})}), {"conflict", "message"}), HasSubstr("other"));
}

TEST_F(Plan, AMissingConfigMapIsAProblemOnlyOfThePlanThatNamesIt) {
  const Json made = plan({driver("main", {{"repoConfig", {{"name", "repos"}}}})});
  ASSERT_EQ(made["problems"].size(), 1U);
  EXPECT_THAT(text_at(made["problems"][0], {"message"}), HasSubstr("repos"));
  EXPECT_THAT(made["nodes"], IsEmpty());

  const Json unrelated = plan({policy({{"paused", true}})});
  EXPECT_THAT(unrelated["problems"], IsEmpty());
  EXPECT_THAT(to_text(unrelated["notes"]), HasSubstr("has a problem already"));
}

TEST_F(Plan, ARevertSparesTheNodesThatNeverLeft) {
  install(driver("main", {{"version", "2.0"}}));
  upgrade("n0");
  fail("n1");
  const Json made = plan({driver("main", {{"version", "1.0"}})});
  EXPECT_THAT(nodes_with(made, "action", "upgrade"), ElementsAre("n0", "n1"));
  EXPECT_EQ(made["nodes"].size(), 2U);
  EXPECT_THAT(nodes_with(made, "inFlight", true), ElementsAre("n1"));
  EXPECT_THAT(batches_in(made), ElementsAre(Names{"n0"}));
}

TEST_F(Plan, SkippedAndProtectedNodesAreHeldBackAndKeepTheirPods) {
  edit_node("n0", {{label::upgrade_skip, "true"}});
  add_job("idle", "n0");
  add_job("train", "n3");
  const Json made =
      plan({driver("main", {{"version", "2.0"}}), policy({{"workloads", {{"protectSelector", "app=train"}}}})});
  EXPECT_THAT(nodes_with(made, "heldBy", ""), ElementsAre("n1", "n2"));
  EXPECT_THAT(text_at(made["nodes"][3], {"heldBy"}), HasSubstr("jobs/train"));
  EXPECT_EQ(made["summary"]["evictions"], 0);
}

TEST_F(Plan, WithoutAutoUpgradeThereAreNoBatches) {
  const Json made = plan({driver("main", {{"version", "2.0"}, {"upgradePolicy", {{"autoUpgrade", false}}}})});
  EXPECT_EQ(made["summary"]["held"], 4);
  EXPECT_THAT(made["batches"], IsEmpty());
}

TEST_F(Plan, StagesShapeTheBatches) {
  const Json made =
      plan({driver("main", {{"version", "2.0"}}), policy(Json::parse(R"({"stages": [{"nodes": 1, "soak": "2h"}]})"))});
  ASSERT_THAT(batches_in(made), ElementsAre(Names{"n0"}, Names{"n1", "n2"}, Names{"n3"}));
  EXPECT_EQ(made["batches"][1]["after"][0]["message"], "stage 1 of driver main soaks");
}

TEST_F(Plan, APodThatMayNotBeEvictedFailsItsNodeUnlessTheDrainMayEvictIt) {
  add_job("bare", "n0").controller_kind = "";
  add_job("web", "n0").uses_gpu = false;
  const Json failing = plan({driver("main", {{"version", "2.0"}})})["nodes"][0];
  EXPECT_THAT(text_at(failing, {"failure"}), HasSubstr("podDeletion.force"));
  EXPECT_THAT(failing["evicts"], IsEmpty());

  const Json drained =
      plan({driver("main", {{"upgradePolicy", {{"drain", {{"enable", true}, {"force", true}}}}}})})["nodes"][0];
  EXPECT_EQ(drained["failure"], "");
  EXPECT_EQ(drained["evicts"], Json(Names{"jobs/bare", "jobs/web"}));
  EXPECT_EQ(drained["alreadyPending"], true);
}

TEST_F(Plan, ADrainThatSparesAGpuPodEvictsTheRestAndThenFails) {
  Workload& bare = add_job("bare", "n0");
  bare.controller_kind = "";
  bare.labels = {{label::drain_skip, "true"}};
  add_job("web", "n0").uses_gpu = false;
  const Json drain{{"drain", {{"enable", true}}}};
  const Disruption disruption =
      typed_plan({driver("main", {{"version", "2.0"}, {"upgradePolicy", drain}})}).nodes.at(0).disruption;
  EXPECT_THAT(names_of(disruption.evicted), ElementsAre("jobs/web"));
  EXPECT_EQ(disruption.failure, "the drain spares pod jobs/bare, on a GPU");
}

TEST_F(Plan, ALongValueIsCutBetweenCharactersUnlessEverythingIsAskedFor) {
  const std::string start(118, 'x');
  const PlanReport made = typed_plan({driver("main", {{"annotations", {{"note", start + "ää"}}}})});
  EXPECT_THAT(text_of(made, {}, false).text(), HasSubstr('"' + start + "... "));
  EXPECT_THAT(text_of(made, {}, true).text(), HasSubstr('"' + start + "ää" + '"'));
}

TEST_F(Plan, AJobThatIsWaitedForWithNoLimitIsNotEvicted) {
  add_job("train", "n0");
  const Json wait{{"waitForCompletion", {{"podSelector", "app=train"}}}};
  const Json node = plan({driver("main", {{"version", "2.0"}, {"upgradePolicy", wait}})})["nodes"][0];
  EXPECT_EQ(node["waitsFor"], Json(Names{"jobs/train"}));
  EXPECT_THAT(node["evicts"], IsEmpty());
}

TEST_F(Plan, ADisruptionBudgetCountsOnlyIfItAllowsTooFewOrOverlaps) {
  add_job("a", "n0");
  add_job("b", "n1");
  const auto in_the_way = [&](std::vector<Json> given) {
    pdbs = std::move(given);
    return plan({driver("main", {{"version", "2.0"}})})["disruptionBudgets"];
  };
  EXPECT_THAT(in_the_way({disruption_budget("ample", {{"team", "ml"}}, 2)}), IsEmpty());
  EXPECT_THAT(in_the_way({disruption_budget("other", {{"team", "web"}}, 0)}), IsEmpty());
  EXPECT_EQ(in_the_way({disruption_budget("slow", {{"team", "ml"}}, 1)})[0]["blocks"], false);
  EXPECT_EQ(in_the_way({disruption_budget("all", {{"team", "ml"}}, 2),
                        disruption_budget("a", {{"app", "a"}}, 1)})[0]["blocks"],
            true);
}

TEST_F(Plan, TheSwitchToClusterPolicyModeAndBackReplacesEveryPod) {
  const auto cluster_policy = [&](bool nvidia_drivers) {
    Json spec = at(snapshot.object(rules::nvidia_drivers, "main")->body, {"spec"});
    spec["useNvidiaDriverCRD"] = nvidia_drivers;
    return edited(rules::cluster_policies, "cluster-policy", {{"spec", {{"driver", spec}}}});
  };
  const Json there = plan({cluster_policy(false)});
  EXPECT_EQ(nodes_with(there, "toOwner", "ClusterPolicy").size(), 4U);
  EXPECT_EQ(there["summary"]["upgrades"], 4);
  for (const std::string name : {"n0", "n1", "n2", "n3"}) upgrade(name);

  const Json back = plan({cluster_policy(true)});
  EXPECT_EQ(nodes_with(back, "fromOwner", "ClusterPolicy").size(), 4U);
  EXPECT_EQ(nodes_with(back, "cause", "its driver pod has no DaemonSet").size(), 4U);
  EXPECT_THAT(batches_in(back), ElementsAre(Names{"n0", "n1"}, Names{"n2", "n3"}));
}

TEST_F(Plan, ShowsTheJobsThatItWouldInterruptTheirCostAndTheBudgetThatTheyNeed) {
  for (const std::string node : {"n0", "n1", "n2"}) {
    Workload& pod = add_job("rank-" + node, node);
    pod.labels = Labels{{"ray.io/cluster", "train"}};
    pod.gpus = 6;
  }
  const auto plan_under = [&](const char* spec) {
    return plan({driver("main", {{"version", "2.0"}}), policy(Json::parse(spec))});
  };
  Json made = plan_under(R"({"workloads": {"strategy": "Together"}})");
  EXPECT_EQ(made["budgetForJobs"], 3);
  EXPECT_THAT(made["interruptedJobs"], IsEmpty());
  EXPECT_THAT(batches_in(made), ElementsAre(Names{"n3"}));

  made = plan_under(R"({"deadline": "72h", "prePull": true, "workloads": {"strategy": "WhenIdle", "notice": "1h"}})");
  EXPECT_EQ(made["interruptedJobs"], Json::parse(R"([{"name": "jobs/train", "nodes": ["n0", "n1", "n2"], "pods": 3,
                                                     "gpus": 18, "lostGpuHours": 12.0}])"));
  EXPECT_DOUBLE_EQ(made["cost"]["lostGpuHours"], 12 + 18 / 6.0);
  EXPECT_EQ(made["batches"][1]["after"][0]["reason"], "Busy");
  EXPECT_EQ(made["batches"].size(), 3U);
  EXPECT_EQ(made["budgetForJobs"], 3) << "the deadline takes the job in parts";
}

}  // namespace
}  // namespace gpufleet::reports
