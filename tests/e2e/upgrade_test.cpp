#include <fmt/format.h>

#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

using namespace std::chrono_literals;
using lab::new_version;
using lab::old_version;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
namespace label = rules::label;
namespace annotation = rules::annotation;

class Upgrade : public Fixture {
 protected:
  /// Nodes that have settled on the old version under the default driver "main".
  void settle_fleet(int count, const Json& policy = Json::object()) {
    nodes = add_nodes("gpu", count);
    install({lab::make_cluster_policy(), lab::make_default_driver("main", {{"upgradePolicy", policy}})});
    wait_settled(nodes, old_version);
    wait_driver("main", "ready");
    EXPECT_THAT(record.cordons(), IsEmpty()) << "a first driver needs no cordon";
    forget();
  }

  void roll(const std::string& version, const Json& policy = Json::object()) {
    edit_driver("main", {{"version", version}, {"upgradePolicy", policy}});
  }

  /// New driver pods stay Pending until kubelets.release(), so that a test can look at nodes in flight.
  void hold_drivers() {
    kubelets.hold([](const lab::PodView& pod) { return pod.is_driver; });
  }

  NameSet wait_count(const std::string& state, std::size_t count) {
    lab::wait_until(fmt::format("{} nodes in {}", count, state),
                    [&] { return record.in_state(state).size() == count; });
    return record.in_state(state);
  }

  void wait_restarts(std::size_t count) {
    lab::wait_until(fmt::format("{} driver restarts", count), [&] { return record.restarted().size() >= count; });
  }

  void wait_metric(const std::string& name, double value) {
    lab::wait_until(fmt::format("{} to be {}", name, value), [&] { return controller().metric(name) == value; });
  }

  void wait_idle() { wait_quiet(500ms); }

  void add_claiming_workload(const std::string& name, const std::string& node, const std::string& device_driver) {
    constexpr kube::Resource claims{"resource.k8s.io/v1", "ResourceClaim", "resourceclaims", true};
    Json claim{{"apiVersion", claims.api_version},
               {"kind", claims.kind},
               {"metadata", {{"name", name}, {"namespace", lab::jobs_namespace}}}};
    claim["spec"]["devices"]["requests"][0] = {{"name", "one"}, {"exactly", {{"deviceClassName", device_driver}}}};
    api.create(claim);
    Json status;
    status["allocation"]["devices"]["results"][0] = {
        {"request", "one"}, {"driver", device_driver}, {"pool", node}, {"device", "first"}};
    api.patch_status(claims, name, status, lab::jobs_namespace);
    Json changes;
    changes["resourceClaims"][0] = {{"name", "device"}, {"resourceClaimName", name}};
    changes["containers"] = Json::parse(R"([{"name": "main", "image": "train:1",
                                             "resources": {"claims": [{"name": "device"}]}}])");
    add_workload(name, node, {.gpus = 0, .changes = changes});
  }

  void set_validator_ready(const std::string& node, bool ready) {
    const Json condition{{"type", "Ready"}, {"status", ready ? "True" : "False"}};
    std::string name;
    lab::wait_until("the validator of " + node, [&] {
      for (const auto& pod : record.pods()) {
        if (pod.node == node && pod.daemon_set == "lab-validator" && pod.phase == "Running") name = pod.name;
      }
      return !name.empty();
    });
    api.patch_status(kinds::pods, name, {{"conditions", Json::array({condition})}});
  }

  void expect_safe_and_back_in_service() {
    EXPECT_THAT(record.restarted_under_workload(), IsEmpty());
    EXPECT_THAT(record.restarted_uncordoned(), IsEmpty());
    EXPECT_THAT(record.cordoned(), IsEmpty());
  }

  Names nodes;
};

TEST_F(Upgrade, ANewVersionEvictsOnlyGpuPodsAndKeepsToMaxParallelUpgrades) {
  settle_fleet(5, {{"maxParallelUpgrades", 2}});
  add_workload("train", nodes[0]);
  add_workload("web", nodes[0], {.gpus = 0});
  add_workload("mig", nodes[1], {.gpus = 0, .changes = Json::parse(R"({"containers": [
    {"name": "main", "image": "train:1", "resources": {"limits": {"nvidia.com/mig-1g.10gb": "1"}}}]})")});
  add_claiming_workload("claims-gpu", nodes[2], "gpu.nvidia.com");
  add_claiming_workload("claims-nic", nodes[3], "nic.example.com");

  hold_drivers();
  roll(new_version);
  wait_restarts(2);
  for (const auto& queued : wait_count("upgrade-required", 3)) wait_reason(queued, "maxParallelUpgrades");
  wait_driver("main", "notReady");
  wait_cluster_policy("notReady");
  wait_metric("gpu_operator_nodes_upgrades_in_progress", 2);
  wait_metric("gpu_operator_nodes_upgrades_pending", 3);
  kubelets.release();
  wait_settled(nodes, new_version);
  wait_driver("main", "ready");
  wait_cluster_policy("ready");

  EXPECT_THAT(record.evicted(), ElementsAre("claims-gpu", "mig", "train"));
  EXPECT_THAT(record.states(nodes[0]), Contains("pod-deletion-required"));
  EXPECT_EQ(record.restarted(), nodes);
  EXPECT_EQ(record.peak_cordoned(), 2U);
  EXPECT_EQ(record.peak_in_flight(), 2U);
  EXPECT_EQ(lab::tally(requests())["create pods/eviction"], 3);
  expect_safe_and_back_in_service();

  wait_metric("gpu_operator_gpu_nodes_total", 5);
  wait_metric("gpu_operator_nodes_upgrades_done", 5);
  wait_metric("gpu_operator_nodes_upgrades_pending", 0);
  wait_metric("gpu_operator_driver_auto_upgrade_enabled", 1);
  for (const char* page : {"/healthz", "/readyz"}) EXPECT_THAT(controller().probe(page).body, StartsWith("ok"));
  wait_idle();
  for (const auto& node : nodes) {
    EXPECT_THAT(events_about(node), testing::SizeIs(testing::AnyOf(1U, 2U))) << node;
    EXPECT_EQ(record.reason(node), "");
  }

  // Heartbeats cause no request.
  forget();
  const Json beat =
      Json::parse(R"([{"type": "Ready", "status": "True", "lastHeartbeatTime": "2030-01-01T00:00:00Z"}])");
  for (const auto& node : nodes) api.patch_status(kinds::nodes, node, {{"conditions", beat}});
  wait_idle();
  for (const auto& request : requests()) EXPECT_EQ(request.verb, "watch") << request.uri;
  EXPECT_EQ(controller().terminate(), 0);
}

TEST_F(Upgrade, MaxUnavailableCountsCordonedAndNotReadyNodesAndACordonOutlastsTheUpgrade) {
  settle_fleet(6, {{"maxParallelUpgrades", 0}, {"maxUnavailable", "40%"}});  // 2.4 rounds up to 3
  const std::string cordoned = nodes[3];
  const std::string down = nodes[4];
  const std::string skipped = nodes[5];
  set_cordon(cordoned, true);
  set_ready(down, false);
  label_node(skipped, {{label::upgrade_skip, "true"}});

  hold_drivers();
  roll(new_version);
  wait_restarts(2);  // the node that is cordoned anyway, and one more
  wait_idle();
  EXPECT_THAT(record.restarted(), ElementsAre(testing::Lt(cordoned), cordoned));
  EXPECT_EQ(record.annotation(cordoned, annotation::cordoned_before), "true");
  for (const auto& node : {nodes[0], nodes[1], nodes[2]}) {
    if (record.state(node) == "upgrade-required") wait_reason(node, "maxUnavailable");
  }
  kubelets.release();
  wait_settled({nodes[0], nodes[1], nodes[2], cordoned}, new_version);
  wait_idle();
  EXPECT_EQ(record.peak_cordoned(), 2U);
  EXPECT_THAT(record.in_state("upgrade-required"), ElementsAre(down, skipped));
  EXPECT_THAT(record.reason(down), HasSubstr("Ready"));
  EXPECT_THAT(record.reason(skipped), HasSubstr("skip"));

  set_ready(down, true);
  wait_settled({down}, new_version);
  wait_driver("main", "ready");  // a skipped node does not count
  label_node(skipped, {{label::upgrade_skip, nullptr}});
  wait_settled(nodes, new_version);
  EXPECT_EQ(record.restarted(), nodes);
  EXPECT_THAT(record.cordoned(), ElementsAre(cordoned));
}

TEST_F(Upgrade, WorkloadsAreAwaitedThenEvictedAndADisruptionBudgetIsNeverBypassed) {
  settle_fleet(1, {{"waitForCompletion", {{"podSelector", "kind in (training,eval),!preemptible"}}}});
  const std::string node = nodes[0];
  add_workload("train", node, {.labels = {{"kind", "training"}}});
  add_workload("spot", node, {.labels = {{"kind", "eval"}, {"preemptible", "yes"}}});
  add_workload("serve", node, {.labels = {{"app", "serve"}}});
  api.create(lab::make_disruption_budget("keep-serving", {{"app", "serve"}}, 1));

  roll(new_version, {{"podDeletion", {{"timeoutSeconds", 2}}}});
  wait_state(node, "wait-for-jobs-required");
  wait_reason(node, "train");
  wait_idle();
  EXPECT_THAT(record.evicted(), IsEmpty());
  EXPECT_THAT(record.cordoned(), ElementsAre(node));
  api.patch_status(kinds::pods, "train", {{"phase", "Succeeded"}}, lab::jobs_namespace);

  wait_reason(node, "keep-serving");
  wait_state(node, "upgrade-failed");
  EXPECT_THAT(record.reason(node), HasSubstr("serve"));
  EXPECT_THAT(record.evicted(), testing::AllOf(Contains("spot"), Not(Contains("serve"))));
  EXPECT_THAT(record.restarted(), IsEmpty());
  api.remove(kinds::disruption_budgets, "keep-serving", lab::jobs_namespace);
  annotate_node(node, {{annotation::retry, "now"}});
  wait_settled(nodes, new_version);
  expect_safe_and_back_in_service();

  // A job that outlasts its timeout is evicted. Its emptyDir is refused by podDeletion, so the drain takes over.
  const Json scratch = Json::parse(R"({"volumes": [{"name": "scratch", "emptyDir": {}}]})");
  add_workload("endless", node, {.labels = {{"kind", "training"}}, .changes = scratch});
  add_workload("web", node, {.gpus = 0});
  add_workload("agent", node, {.gpus = 0, .labels = {{label::drain_skip, "true"}}});
  forget();
  roll(old_version, {{"waitForCompletion", {{"timeoutSeconds", 1}}},
                     {"drain", {{"enable", true}, {"force", true}, {"deleteEmptyDir", true}}}});
  wait_settled(nodes, old_version);
  EXPECT_THAT(record.states(node), testing::IsSupersetOf({"wait-for-jobs-required", "drain-required"}));
  EXPECT_THAT(record.evicted(), testing::AllOf(Contains("endless"), Contains("web"), Not(Contains("agent"))));
  expect_safe_and_back_in_service();
}

TEST_F(Upgrade, ACosmeticChangeRestartsInPlaceUntilARealOneArrives) {
  settle_fleet(3, {{"maxParallelUpgrades", 2}});
  for (const auto& node : nodes) add_workload("train-" + node, node);

  hold_drivers();
  edit_driver("main", {{"labels", {{"team", "infra"}}}});
  wait_restarts(2);
  kubelets.release();
  wait_restarts(3);
  wait_settled(nodes, old_version);
  EXPECT_THAT(record.evicted(), IsEmpty());
  EXPECT_THAT(record.restarted_uncordoned(), IsEmpty());
  EXPECT_EQ(record.peak_cordoned(), 2U);
  for (const auto& node : nodes) {
    EXPECT_THAT(record.states(node), testing::IsSubsetOf({"upgrade-required", "pod-restart-required",
                                                          "validation-required", "uncordon-required", "upgrade-done"}));
    EXPECT_EQ(lab::value_of(record.driver_pod(node).value_or(lab::PodView{}).labels, "team"), "infra");
  }

  hold_drivers();
  edit_driver("main", {{"labels", {{"team", "platform"}}}});
  wait_restarts(5);
  for (const auto& node : wait_count("pod-restart-required", 2)) {
    lab::wait_until("the second cosmetic pod of " + node, [&] {
      return lab::value_of(record.driver_pod(node).value_or(lab::PodView{}).labels, "team") == "platform";
    });
  }
  forget();
  roll(new_version);
  wait_restarts(2);
  kubelets.release();
  wait_settled(nodes, new_version);
  EXPECT_EQ(record.evicted().size(), 3U);
  EXPECT_EQ(record.peak_cordoned(), 2U);
  expect_safe_and_back_in_service();
}

TEST_F(Upgrade, ARequestOrASafeLoadClearsTheNodeAndValidationHoldsItsUncordon) {
  settle_fleet(2);
  add_workload("train-0", nodes[0]);
  add_workload("train-1", nodes[1]);

  set_validator_ready(nodes[0], false);
  wait_idle();
  annotate_node(nodes[0], {{annotation::upgrade_requested, "true"}});
  wait_state(nodes[0], "validation-required");
  wait_reason(nodes[0], "validator");
  EXPECT_EQ(record.annotation(nodes[0], annotation::upgrade_requested), "");
  EXPECT_NE(record.annotation(nodes[0], annotation::validation_started), "");

  annotate_node(nodes[1], {{annotation::safe_load, "true"}});
  wait_state(nodes[1], "upgrade-required");
  wait_idle();
  EXPECT_THAT(record.cordoned(), ElementsAre(nodes[0]));
  EXPECT_THAT(record.evicted(), ElementsAre("train-0"));
  EXPECT_EQ(record.annotation(nodes[1], annotation::safe_load), "true");

  set_validator_ready(nodes[0], true);
  wait_settled(nodes, old_version);
  EXPECT_EQ(record.annotation(nodes[1], annotation::safe_load), "");
  EXPECT_THAT(record.evicted(), ElementsAre("train-0", "train-1"));
  EXPECT_THAT(record.restarted(), IsEmpty()) << "a current driver pod is not deleted";

  // With no validator and no ClusterPolicy, there is nothing to wait for.
  api.remove(kinds::daemon_sets, "lab-validator");
  api.remove(kinds::cluster_policies, lab::cluster_policy_name);
  roll(new_version);
  wait_settled(nodes, new_version);
  expect_safe_and_back_in_service();
}

TEST_F(Upgrade, ABadVersionStopsAtTheBudgetAndARevertHealsIt) {
  settle_fleet(5, {{"maxParallelUpgrades", 2}});

  roll(lab::crashing_version);
  const NameSet failed = wait_count("upgrade-failed", 2);
  wait_metric("gpu_operator_nodes_upgrades_failed", 2);
  wait_idle();
  EXPECT_EQ(record.cordoned(), failed);
  EXPECT_THAT(record.restarted(), testing::ElementsAreArray(failed));
  EXPECT_THAT(record.reason(*failed.begin()), HasSubstr("restart"));
  EXPECT_THAT(events_about(*failed.begin()), Contains(StartsWith("Warning")));

  roll(old_version);
  wait_settled(nodes, old_version);
  wait_driver("main", "ready");
  EXPECT_THAT(record.cordons(), testing::UnorderedElementsAreArray(failed)) << "the queued nodes need no cordon now";
  expect_safe_and_back_in_service();

  // A slot is freed by skipping a failed node, whose cordon stays, and by deleting a node.
  forget();
  roll(lab::crashing_version, {{"maxParallelUpgrades", 1}});
  const std::string first = *wait_count("upgrade-failed", 1).begin();
  label_node(first, {{label::upgrade_skip, "true"}});
  NameSet others = wait_count("upgrade-failed", 2);
  others.erase(first);
  api.remove(kinds::nodes, *others.begin());
  lab::wait_until("a third node to be admitted", [&] { return record.cordons().size() == 3; });
  EXPECT_THAT(record.cordoned(), Contains(first));
  EXPECT_EQ(record.peak_cordoned(), 2U);
}

TEST_F(Upgrade, TurningAutoUpgradeOffLetsNodesInFlightFinishAndStartsNoOther) {
  settle_fleet(3);
  EXPECT_EQ(record.annotation(nodes[0], annotation::upgrade_enabled), "true");
  hold_drivers();
  roll(new_version);
  wait_restarts(1);
  const Names first = record.restarted();

  roll(new_version, {{"autoUpgrade", false}});
  wait_count("", 2);
  kubelets.release();
  wait_count("", 3);
  wait_idle();
  EXPECT_EQ(record.running(nodes, new_version), first);
  EXPECT_EQ(record.restarted(), first);
  EXPECT_THAT(record.cordoned(), IsEmpty());
  for (const auto& node : nodes) EXPECT_NE(record.annotation(node, annotation::upgrade_enabled), "true");

  const std::string by_hand = record.running(nodes, old_version).at(0);
  api.remove(kinds::pods, record.driver_pod(by_hand).value_or(lab::PodView{.name = "absent"}).name);
  lab::wait_until("the replacement pod", [&] { return record.running(nodes, new_version).size() == 2; });
  EXPECT_EQ(record.cordons(), first);

  roll(new_version, {{"autoUpgrade", true}});
  wait_settled(nodes, new_version);
  EXPECT_EQ(record.cordons().size(), 2U);
}

TEST_F(Upgrade, ABadObjectIsReportedAndHarmsNoOther) {
  admit_any_driver();
  settle_fleet(2);
  const auto add_bad_driver = [&](const std::string& name, const std::string& pool, Json changes) {
    changes["nodeSelector"]["pool"] = pool;
    api.create(lab::make_driver(name, changes));
    add_nodes(pool, 1, {.labels = {{"pool", pool}}});
  };
  const std::string too_long(80, 'n');
  const std::string longest(63, 'm');
  add_bad_driver("bad-budget", "budget", {{"upgradePolicy", {{"maxUnavailable", "abc"}}}});
  add_bad_driver("bad-types", "types", {{"env", "A=b"}, {"version", 580}});
  add_bad_driver("bad-config", "config", {{"repoConfig", {{"name", "absent"}}}});
  add_bad_driver(too_long, "long", {});
  add_bad_driver(longest, "longest", {{"version", new_version}});
  annotate_node(nodes[0], {{"example.com/large", std::string(200'000, 'x')}});
  label_node(nodes[1], {{label::upgrade_state, "no-such-state"}});

  wait_driver("bad-budget", "notReady", "maxUnavailable");
  wait_driver("bad-types", "notReady", "spec.");
  wait_driver("bad-config", "notReady", "absent");
  wait_driver(too_long, "notReady", "63");
  wait_settled({"longest-0000"}, new_version);
  roll(new_version);
  wait_settled(nodes, new_version);
  EXPECT_THAT(controller().probe("/healthz").body, StartsWith("ok"));
}

}  // namespace
}  // namespace gpufleet::e2e
