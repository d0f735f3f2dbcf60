#include "tests/e2e/rollout_fixture.hpp"

namespace gpufleet::e2e {
namespace {

using namespace std::chrono_literals;

using Rollouts = RolloutFixture;

TEST_F(Rollouts, CanariesWaitForApprovalAcrossARestartAndThenRacksGoOneAtATime) {
  Names nodes = add_nodes("x", 3, {.labels = {{"rack", "x"}}});
  for (const auto& name : add_nodes("y", 2, {.labels = {{"rack", "y"}}})) nodes.push_back(name);
  install_settled(nodes, 0);
  govern(R"({"stages": [{"nodes": 1, "soak": "1s", "approval": "Manual"}], "topology": {"key": "rack"}})");
  kubelets.set_start_delay(300ms);
  forget();
  edit_driver("main", {{"version", lab::new_version}});
  wait_reason("y-0001", "AwaitingApproval");
  // The policy's status may follow a second later.
  lab::wait_until("the status to show the end of the soak", [&] {
    const auto blocks = status().blocked_by;
    return blocks.size() == 1 && blocks.front().reason == rules::rollout::BlockReason::awaiting_approval;
  });
  EXPECT_EQ(controller().metric("gpufleet_rollout_blocked_nodes", {{"reason", "AwaitingApproval"}}), 4);
  EXPECT_THAT(kubectl({"get", "rolloutpolicies"}).out,
              testing::ContainsRegex("fleet +Waiting +1/2 +1 +5 +0 +Awaiting"));
  wait_quiet();
  EXPECT_EQ(record.restarted(), Names{"x-0000"});

  forget();
  replace_controller();
  lab::wait_until("the new controller to report", [&] { return controller().metric("gpufleet_rollout_stage") == 1; });
  wait_quiet();
  for (const auto& request : requests()) {
    const bool of_the_rollout = request.resource == "nodes" || request.resource == "rolloutpolicies/status";
    EXPECT_FALSE(of_the_rollout && request.is_write()) << request.verb << " " << request.uri;
  }

  rules::Object policy;
  policy.body = api.get(kinds::rollout_policies, "fleet");
  api.patch(kinds::rollout_policies, "fleet", rules::rollout::approval_patch(policy).value());
  wait_settled(nodes, lab::new_version);
  for (const auto& cordoned : record.cordon_sets()) EXPECT_EQ(cordoned.begin()->front(), cordoned.rbegin()->front());
  EXPECT_EQ(record.peak_cordoned(), 2U);
  lab::wait_until("the status to be idle", [&] { return status().phase == rules::rollout::RolloutPhase::idle; });
  EXPECT_EQ(status().states, (std::map<std::string, std::int64_t>{{"upgrade-done", 5}}));
  EXPECT_TRUE(status().blocked_by.empty() && status().stage.empty());
}

TEST_F(Rollouts, ABadVersionHaltsThenRollsBackAndAGoodOneGoesOn) {
  const Names nodes = add_nodes("gpu", 4);
  install_settled(nodes, 2);
  govern(R"({"stages": [{"nodes": 1}], "failure": {"restartTimeout": "2s", "action": "Halt"}})");
  forget();
  edit_driver("main", {{"version", lab::missing_version}});
  wait_blocked("Halted", 3);
  EXPECT_EQ(controller().metric("gpufleet_rollout_halted"), 1);

  govern(R"({"failure": {"restartTimeout": null, "action": "Rollback"}})");
  wait_blocked("RolledBack", 0);
  replace_controller();
  wait_settled(nodes, lab::old_version);
  wait_settled(add_nodes("late", 1), lab::old_version);
  EXPECT_THAT(record.restarted(), testing::Each("gpu-0000"));
  EXPECT_EQ(record.cordoned(), NameSet{});
  EXPECT_EQ(text_at(api.get(kinds::drivers, "main"), {"spec", "version"}), lab::missing_version);
  EXPECT_THAT(events_about("fleet"), testing::Contains(testing::StartsWith("Warning Halted")));

  edit_driver("main", {{"version", lab::new_version}});
  wait_settled(nodes, lab::new_version);
  lab::wait_until("the rollback to be forgotten", [&] { return status().blocked_by.empty(); });
}

TEST_F(Rollouts, TheManualsExamplesApplyAsTheyAreAndPlanFindsNothingAmiss) {
  install_settled(add_nodes("gpu", 20, {.labels = {{"canary", "true"}, {"nvidia.com/gpu.clique", "a"}}}), 18);
  const std::string page = lab::read_file(lab::source_dir() / "docs/rollouts.md");
  int examples = 0;
  for (std::size_t start = 0; (start = page.find("apiVersion: gpufleet.io", start + 1)) != std::string::npos;
       ++examples) {
    const std::string example = page.substr(start, page.find("```", start) - start);
    const lab::Outcome planned = cli({"plan", "-f", "-", "-o", "json"}, example);
    ASSERT_EQ(planned.exit_code, 0) << planned.err;
    EXPECT_EQ(Json::parse(planned.out).at("notes"), Json::array());
    EXPECT_EQ(kubectl({"apply", "-f", "-"}, example).exit_code, 0);
  }
  EXPECT_EQ(examples, 2);
}

TEST_F(Rollouts, MistakesAreRefusedOrStartNothingAndJobsAndChecksAreWaitedFor) {
  for (const char* spec : {R"({"maxUnavailable": -1})", R"({"maxUnavailable": "many"})",
                           R"({"stages": [{"nodes": "101%"}]})", R"({"stages": [{"soak": "2 days"}]})",
                           R"({"failure": {"restartTimeout": "0s"}})", R"({"failure": {"action": "Panic"}})",
                           R"({"windows": [{"start": "25:00"}]})", R"({"topology": {"maxDomains": 2}})"}) {
    EXPECT_THROW(api.create(lab::make_rollout_policy("bad", Json::parse(spec))), lab::Failure) << spec;
  }
  const Names nodes = add_nodes("gpu", 3);
  install_settled(nodes, 1);
  add_workload("train", nodes[0], {.labels = {{"kind", "training"}}});
  add_workload("batch", nodes[1]);
  govern(R"({"windows": [{"timeZone": "Mars/Olympus"}], "validation": {"podSelector": "app=burn-in"},
             "workloads": {"order": "IdleFirst", "protectSelector": "kind=training"}})");
  forget();
  edit_driver("main", {{"version", lab::new_version}});
  wait_blocked("InvalidPolicy", 3);
  wait_reason(nodes[2], "spec.windows[0].timeZone");
  EXPECT_EQ(record.cordons(), Names{});

  govern(R"({"windows": null})");
  const auto burn_in = [&](const std::string& node) {
    wait_reason(node, "app=burn-in");
    add_workload("check-" + node, node, {.gpus = 0, .labels = {{"app", "burn-in"}}});
  };
  burn_in(nodes[2]);
  burn_in(nodes[1]);
  wait_settled({nodes[1], nodes[2]}, lab::new_version);
  wait_reason(nodes[0], "jobs/train");
  wait_blocked("ProtectedWorkload", 1);
  EXPECT_EQ(record.cordons(), (Names{nodes[2], nodes[1]}));
  api.patch_status(kinds::pods, "train", {{"phase", "Succeeded"}}, lab::jobs_namespace);
  burn_in(nodes[0]);
  wait_settled(nodes, lab::new_version);
  EXPECT_EQ(record.evicted(), Names{"batch"});
}

}  // namespace
}  // namespace gpufleet::e2e
