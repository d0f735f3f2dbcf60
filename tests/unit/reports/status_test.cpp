#include "reports/status/status.hpp"

#include "reports/explanation/explanation.hpp"
#include "rules/rollout/status.hpp"
#include "tests/unit/reports/world.hpp"

namespace gpufleet::reports {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class Status : public World {
 protected:
  StatusReport status() {
    snapshot.resolve();
    return make_status(snapshot, {}, noon + 10min).value();
  }
  Explanation explain(const std::string& node) { return explain_node(snapshot, node, noon + 10min); }
};
using Explain = Status;

TEST_F(Status, IsNotCompleteBeforeTheControllerHasSeenTheSpec) {
  EXPECT_EQ(ending_of(status().phase), Ending::complete);
  snapshot.apply({driver("main", {{"upgradePolicy", {{"maxParallelUpgrades", 3}}}})});
  EXPECT_EQ(json_of(status())["phase"], "Pending");
  EXPECT_EQ(ending_of(status().phase), Ending::none);
  report("main", "ready");
  EXPECT_EQ(ending_of(status().phase), Ending::complete);
}

TEST_F(Status, ShowsWarningsAndDriversThatNeedAttentionFirst) {
  install(driver("alpha", {{"nodeSelector", {{"pool", "c"}}}}));
  report("alpha", "ready");
  install(driver("main", {{"version", "2.0"}}));
  install(policy({{"drivers", {"mian"}}}));
  EXPECT_THAT(text_of(status(), {}, noon).text(),
              testing::ContainsRegex("mian.*NVIDIADriver/main.*NVIDIADriver/alpha"));
}

TEST_F(Status, IsNotFooledByAStaleReadyWhenOnlyANodeLabelChanged) {
  install(driver("beta", {{"nodeSelector", {{"pool", "c"}}}}));
  report("beta", "ready");
  EXPECT_EQ(ending_of(status().phase), Ending::complete);
  edit_node("n0", {{"pool", "c"}});
  EXPECT_EQ(ending_of(status().phase), Ending::none);
}

TEST_F(Status, ShowsCountsBudgetBlocksAndFinishDuringARollout) {
  install(driver("main", {{"version", "2.0"}, {"upgradePolicy", {{"maxParallelUpgrades", 1}}}}));
  upgrade("n0");
  edit_node("n1", {{label::upgrade_state, "pod-deletion-required"}}, {{annotation::reason, "waiting for pod jobs/a"}});
  edit_node("n2", {{label::upgrade_state, "upgrade-required"}});
  edit_node("n3", {{label::upgrade_state, "upgrade-required"}});
  EXPECT_EQ(text_of(status(), {}, noon + 10min).text(), R"(4 GPU nodes, namespace gpu-operator

NVIDIADriver/main 2.0
  Phase      Progressing
  Nodes      [#######-----------------------] 1/4 (25%)
  States     2 upgrade-required, 1 pod-deletion-required, 1 upgrade-done
  Budget     1 of 1 slot in use, 1 of 4 unavailable
  Finish     in about 30m, at 2030-01-01T12:40:00Z
  Blocked    Budget, 2 nodes: waiting for a slot: driver main is at its maxParallelUpgrades of 1
  In flight  n1: waiting for pod jobs/a
)");
  EXPECT_THAT(text_of(status(), {}, noon + 40min).text(), testing::HasSubstr("in under a minute"));
  EXPECT_THAT(text_of(status(), {}, noon + 2h).text(), testing::HasSubstr("Finish     later than estimated\n"));
}

TEST_F(Status, StopsOnlyWhenFailedNodesLeaveNothingToDo) {
  install(driver("main", {{"version", "2.0"}}));
  fail("n0");
  EXPECT_EQ(ending_of(status().phase), Ending::none);
  fail("n1");
  EXPECT_EQ(json_of(status())["phase"], "Failed");
  EXPECT_EQ(ending_of(status().phase), Ending::stopped);
  edit_node("n1", {}, {{annotation::retry, "true"}});
  EXPECT_EQ(ending_of(status().phase), Ending::none);
  edit_node("n1", {}, {{annotation::retry, ""}});
  install(driver("main", {{"version", "1.0"}}));
  EXPECT_EQ(ending_of(status().phase), Ending::none);
}

TEST_F(Status, IsPendingAndNotFailedWhileTheDaemonSetOfItsFailedNodesChanges) {
  install(driver("main", {{"version", "2.0"}}));
  fail("n0");
  fail("n1");
  snapshot.apply({driver("main", {{"version", "3.0"}})});
  report("main", "notReady");
  ASSERT_FALSE(snapshot.nodes().at("n0").assignment.pool->target);
  EXPECT_EQ(status().phase, DriverPhase::pending);
  install(driver("main", Json::object()));
  EXPECT_EQ(status().phase, DriverPhase::progressing);
}

TEST_F(Status, AHaltCountsOnlyForTheRevisionThatItHalted) {
  install(driver("main", {{"version", "2.0"}}));
  install(policy({{"failure", {{"maxFailedNodes", 1}}}}));
  const DriverViewPtr view = snapshot.fleet().drivers().front();
  rollout::PolicyStatus halted{.observed_generation = 1};
  halted.drivers.push_back(
      {.name = "main", .phase = rollout::RolloutPhase::halted, .progress = {view->uid, view->spec_hash}});
  snapshot.apply({edited(rules::rollout_policies, "careful", {{"status", rollout::policy_status_json(halted)}})});
  EXPECT_EQ(json_of(status())["phase"], "Halted");
  EXPECT_EQ(ending_of(status().phase), Ending::stopped);
  install(driver("main", {{"version", "3.0"}}));
  EXPECT_EQ(ending_of(status().phase), Ending::none);
}

TEST_F(Status, TakesSecretsToExistAndBelievesTheControllerIfOneDoesNot) {
  install(driver("main", {{"secretEnv", "tokens"}}));
  EXPECT_EQ(json_of(status())["phase"], "Waiting");
  const DriverStatus missing{StatusState::not_ready, StatusReason::reconcile_failed, "Secret tokens is missing"};
  const Json stored = status_json(missing, *snapshot.object(rules::nvidia_drivers, "main"), {}, "gpu-operator", noon);
  snapshot.apply({edited(rules::nvidia_drivers, "main", {{"status", stored}})});
  EXPECT_EQ(json_of(status())["drivers"][0]["message"], "Secret tokens is missing");
  EXPECT_EQ(ending_of(status().phase), Ending::stopped);
}

TEST_F(Status, GroupsNodesWhosePodsHaveTheSameTrouble) {
  upgrade("n1", false);
  upgrade("n3", false);
  EXPECT_THAT(status_lines(status()),
              testing::ElementsAre(HasSubstr("; n1 and 1 more: waiting for driver pod to become ready")));
}

TEST_F(Status, AnUnknownDriverIsAnError) {
  EXPECT_EQ(make_status(snapshot, {"mian"}, noon).error().message(),
            "there is no NVIDIADriver or ClusterPolicy \"mian\"");
}

TEST_F(Explain, SaysWhoWillOwnANodeAndWhereItIsInTheQueue) {
  EXPECT_EQ(json_of(explain("n3"))["ownerReason"], "no other NVIDIADriver selects it, and main is the default");
  EXPECT_EQ(json_of(explain("n3"))["upToDate"], true);
  install(driver("beta", {{"version", "2.0"}, {"nodeSelector", {{"pool", "b"}}}}));
  const std::string text = text_of(explain("n3"), {}, noon).text();
  EXPECT_THAT(text, HasSubstr("Owner      main, to become beta\n"));
  EXPECT_THAT(text, HasSubstr("Because    the nodeSelector of NVIDIADriver beta matches it: pool=b\n"));
  EXPECT_THAT(text, HasSubstr("Runs       nvcr.io/nvidia/driver:1.0-ubuntu22.04, digest "));
  EXPECT_THAT(text, HasSubstr("Should run nvcr.io/nvidia/driver:2.0-ubuntu22.04, digest "));
  EXPECT_THAT(text, HasSubstr("Queue      number 2 of 2 waiting nodes\n"));
}

TEST_F(Explain, NamesTheDriversOfAConflict) {
  install(driver("x", {{"nodeSelector", {{"pool", "b"}}}}));
  install(driver("y", {{"nodeSelector", {{"pool", "b"}}}}));
  EXPECT_EQ(json_of(explain("n2"))["ownerReason"], "it stays as it is, because several NVIDIADrivers select it: x, y");
  EXPECT_EQ(json_of(explain("n2"))["wantedOwner"], "main");
}

TEST_F(Explain, GivesAFailedNodesCauseAndCure) {
  install(driver("main", {{"version", "2.0"}}));
  fail("n0");
  const std::string text = text_of(explain("n0"), {}, noon + 10min).text();
  EXPECT_THAT(text, HasSubstr("upgrade-failed for 10m, cordoned for the upgrade\n  Failure    its pod crashes\n"));
  EXPECT_THAT(text, HasSubstr("gpufleet retry n0"));
}

TEST_F(Explain, PromisesARetryOnlyIfTheControllerWouldMakeOne) {
  install(driver("main", {{"version", "2.0"}}));
  fail("n0");
  edit_node("n0", {}, {{annotation::retry, "true"}});
  EXPECT_EQ(explain("n0").details.value().advice, "it is about to try again");
  snapshot.apply({snapshot.pools().begin()->second->live, true});
  snapshot.resolve();
  EXPECT_THAT(explain("n0").details.value().advice, HasSubstr("it keeps its slot"));
}

TEST_F(Explain, NamesTheLabelThatTurnsADriverOff) {
  edit_node("n0", {{label::deploy_driver, "pre-installed"}});
  EXPECT_THAT(text_at(json_of(explain("n0")), {"excluded"}), HasSubstr("nvidia.com/gpu.deploy.driver=pre-installed"));
}

TEST_F(Status, SaysWhenNoControllerLeads) {
  const auto under = [&](const Json& lease, Duration later) {
    return make_status(snapshot, {}, noon + later, leader_of(lease, noon + later)).value();
  };
  Json lease{
      {"spec", {{"holderIdentity", "a"}, {"renewTime", "2030-01-01T12:00:00.000000Z"}, {"leaseDurationSeconds", 15}}}};
  EXPECT_EQ(json_of(under(lease, 15s))["leader"], (Json{{"state", "Leading"}, {"holder", "a"}}));
  EXPECT_THAT(under(lease, 15s).warnings, testing::IsEmpty());
  EXPECT_EQ(json_of(under(lease, 16s))["leader"]["state"], "None");
  EXPECT_THAT(text_of(under(lease, 16s), {}, noon).text(), HasSubstr("no controller leads"));
  EXPECT_THAT(status_lines(under(lease, 16s)).at(0), HasSubstr("a last renewed the Lease at 2030-01-01T12:00:00Z"));
  lease["spec"]["holderIdentity"] = "";
  EXPECT_THAT(under(lease, 0s).warnings, testing::ElementsAre(HasSubstr("nobody holds the Lease")));

  EXPECT_THAT(text_of(under(nullptr, 0s), {}, noon).text(), testing::Not(HasSubstr("Lease")));
  install(driver("main", {{"version", "2.0"}}));
  EXPECT_THAT(text_of(under(nullptr, 0s), {}, noon).text(), HasSubstr("there is no Lease"));
}

TEST_F(Status, CountsADriverThatIsBrokenOutsideAnUpgrade) {
  const auto broken = [&] { return status().drivers.at(0).rollout.value().counts.broken; };
  EXPECT_EQ(broken(), 0);
  upgrade("n0", false);
  EXPECT_EQ(broken(), 1);
  edit_node("n0", {{label::upgrade_state, ""}});
  EXPECT_EQ(broken(), 0) << "a first start that is going well";
  snapshot.apply({snapshot.nodes().at("n1").pods.at(0), true});
  EXPECT_EQ(broken(), 1);
  fail("n1");
  EXPECT_EQ(broken(), 0) << "a failed upgrade has its own alert";
}

TEST_F(Explain, NamesTheLabelThatASystemLacks) {
  const Labels labels{{"feature.node.kubernetes.io/pci-10de.present", "true"}, {label::os_id, "arch"}};
  snapshot.apply({std::make_shared<const Node>(Node{.name = "new", .uid = "new", .labels = labels, .ready = true})});
  snapshot.resolve();
  EXPECT_THAT(snapshot.nodes().at("new").assignment.pool_problem, HasSubstr(label::os_version));
}

}  // namespace
}  // namespace gpufleet::reports
