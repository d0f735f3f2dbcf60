// The life of a Helm release. No container runs in the lab, so the test starts the Deployment's command itself.

#include <fmt/format.h>

#include <fstream>

#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

class Helm : public Fixture {
 protected:
  /// `helm upgrade --install`, with every setting given so far.
  void release(const std::string& setting = {}, const std::filesystem::path& chart = chart_dir()) {
    if (!setting.empty()) settings_.push_back("--set=" + setting);
    lab::Arguments arguments{"upgrade", "--install", "gpufleet", chart, "-n", lab::operator_namespace, "--skip-crds"};
    arguments.insert(arguments.end(), settings_.begin(), settings_.end());
    const auto outcome = helm(arguments);
    if (outcome.exit_code != 0) throw lab::Failure(outcome.err);
  }

  void start_deployment() {
    const auto deployment = api.get({"apps/v1", "Deployment", "deployments", true}, "gpufleet");
    const auto& container = at(deployment, {"spec", "template", "spec", "containers"}).at(0);
    lab::ControllerSpec spec{.command = {lab::gpufleet_program()}};
    for (const auto& argument : container.at("args")) spec.command.push_back(argument);
    for (const auto& variable : container.at("env")) spec.environment[variable.at("name")] = variable.at("value");
    start_controller(spec);
    lab::wait_until("the Deployment's probes", [&] {
      return controller().probe(text_at(container, {"livenessProbe", "httpGet", "path"})).status == 200 &&
             controller().probe(text_at(container, {"readinessProbe", "httpGet", "path"})).status == 200;
    });
  }

  std::filesystem::path next_chart() const {
    auto copy = plane.dir().path() / "next-chart";
    std::filesystem::copy(chart_dir(), copy, std::filesystem::copy_options::recursive);
    std::ofstream(copy / "Chart.yaml") << "{apiVersion: v2, name: gpufleet, version: 99.0.0, appVersion: 99.0.0}\n";
    return copy;
  }

  Json daemon_set_versions() {
    Json versions;
    for (const auto& set : api.list(kinds::daemon_sets)) {
      versions[text_at(set, {"metadata", "uid"})] = at(set, {"metadata", "generation"});
    }
    return versions;
  }

  void expect_reapplying_and_a_new_chart_change_nothing() {
    wait_quiet();
    const auto before = daemon_set_versions();
    forget();
    release();
    release({}, next_chart());
    wait_quiet();
    EXPECT_EQ(daemon_set_versions(), before);
    EXPECT_THAT(record.restarted(), testing::IsEmpty());
    EXPECT_THAT(record.cordons(), testing::IsEmpty());
  }

  void expect_a_label_restarts_in_place(const Names& nodes) {
    add_workload("training", nodes[0]);
    forget();
    release("daemonsets.labels.team=ml");
    lab::wait_until("the label on every driver pod", [&] {
      return std::all_of(nodes.begin(), nodes.end(), [&](const std::string& node) {
        const auto pod = record.driver_pod(node);
        return pod && pod->labels.contains("team") && record.settled(node, lab::old_version);
      });
    });
    EXPECT_EQ(record.restarted(), nodes);
    EXPECT_THAT(record.evicted(), testing::IsEmpty());
  }

  void expect_the_full_flow(const Names& nodes) {
    EXPECT_EQ(record.restarted(), nodes);
    EXPECT_EQ(record.evicted(), Names{"training"});
    EXPECT_THAT(record.restarted_under_workload(), testing::IsEmpty());
    EXPECT_EQ(record.peak_cordoned(), 1U);
  }

  /// The UIDs of the ready pods with this label `app`, or of all.
  NameSet ready_pods(const std::string& app = {}) {
    NameSet found;
    for (const auto& pod : record.pods()) {
      if (pod.ready && (app.empty() || lab::value_of(pod.labels, "app") == app)) found.insert(pod.uid);
    }
    return found;
  }

  void uninstall() {
    controller().terminate();
    const auto outcome = helm({"uninstall", "gpufleet", "-n", lab::operator_namespace});
    if (outcome.exit_code != 0) throw lab::Failure(outcome.err);
  }

 private:
  lab::Arguments settings_{std::string("--set=driver.version=") + lab::old_version,
                           "--set=driver.upgradePolicy.gpuPodDeletion.force=true",
                           "--set=driver.upgradePolicy.maxUnavailable=100%"};
};

TEST_F(Helm, AReleaseInDriverModeIsUpgradedAndUninstalledWithNoNeedlessRestart) {
  const auto nodes = add_nodes("gpu", 2);
  release("driver.nvidiaDriverCRD.enabled=true");
  start_deployment();
  wait_settled(nodes, lab::old_version);
  EXPECT_EQ(record.owners(nodes), NameSet{"default"});
  wait_cluster_policy("ready");

  expect_reapplying_and_a_new_chart_change_nothing();
  expect_a_label_restarts_in_place(nodes);

  forget();
  release(std::string("driver.version=") + lab::new_version);
  wait_settled(nodes, lab::new_version);
  expect_the_full_flow(nodes);

  wait_quiet();
  forget();
  uninstall();
  EXPECT_FALSE(api.exists(kinds::service_accounts, controller_account));
  EXPECT_TRUE(api.exists(kinds::drivers, "default"));
  EXPECT_TRUE(api.exists(kinds::cluster_policies, lab::cluster_policy_name));
  lab::ensure_stays("the drivers", [&] { return record.restarted().empty(); });

  release("keepDrivers=false");  // a new release takes back what the old one left
  EXPECT_EQ(record.running(nodes, lab::new_version), nodes);
  uninstall();
  lab::wait_until("the drivers to go", [&] { return record.restarted() == nodes; });
}

TEST_F(Helm, AReleaseInClusterPolicyModeMigratesToDriverModeAndBackWithinTheBudget) {
  const auto nodes = add_nodes("gpu", 2);
  release("driver.nvidiaDriverCRD.deployDefaultCR=false");
  start_deployment();
  wait_settled(nodes, lab::old_version);
  EXPECT_EQ(record.owners(nodes), NameSet{""});

  expect_reapplying_and_a_new_chart_change_nothing();  // the first of the migration's two steps
  expect_a_label_restarts_in_place(nodes);

  const auto wait_served_by = [&](const std::string& prefix) {
    lab::wait_until("pods of " + prefix, [&] {
      return std::all_of(nodes.begin(), nodes.end(), [&](const std::string& node) {
        const auto pod = record.driver_pod(node);
        return pod && pod->daemon_set.starts_with(prefix) && record.settled(node, lab::old_version);
      });
    });
  };
  forget();
  release("driver.nvidiaDriverCRD.enabled=true,driver.nvidiaDriverCRD.deployDefaultCR=true");
  wait_served_by("nvidia-gpu-driver-");
  expect_the_full_flow(nodes);
  EXPECT_EQ(record.owners(nodes), NameSet{"default"});
  EXPECT_FALSE(api.exists(kinds::daemon_sets, "nvidia-driver-daemonset"));

  // The chart no longer renders the default driver. Deleting it would take both pods at once.
  add_workload("training", nodes[0]);
  forget();
  release("driver.nvidiaDriverCRD.enabled=false");
  wait_served_by("nvidia-driver-daemonset");
  expect_the_full_flow(nodes);
  EXPECT_THAT(record.restarted_uncordoned(), testing::IsEmpty());
}

/// Follows the manual, by running its shell blocks as they are written.
class Manual : public Helm {
 protected:
  static constexpr const char* policy_name = lab::cluster_policy_name;

  static std::filesystem::path stand_in() { return lab::source_dir() / "tests/e2e/gpu-operator"; }

  /// A release of the stand-in chart, and the driver DaemonSet that its controller would have made.
  Names leave_the_gpu_operator() {
    const auto installed =
        helm({"install", "gpu-operator", stand_in(), "-n", lab::operator_namespace, "-f", stand_in() / "values.yaml"});
    if (installed.exit_code != 0) throw lab::Failure(installed.err);
    Names nodes = add_nodes("gpu", 2,
                            {.labels = {{rules::label::gpu_present, "true"},
                                        {rules::label::deploy_driver, "true"},
                                        {rules::label::upgrade_state, "upgrade-done"}}});
    const auto live = kubectl({"get", "clusterpolicies,configmaps", "-n", lab::operator_namespace, "-o", "json"});
    Json objects = Json::parse(cli({"render", "-f", "-", "-o", "json"}, live.out).out)["items"];
    objects.back()["metadata"]["annotations"] = Json::object();
    objects.back()["spec"]["template"]["spec"]["nodeSelector"] = {{rules::label::deploy_driver, "true"}};
    for (const Json& object : objects) api.create(object);
    wait_settled(nodes, lab::old_version);
    return nodes;
  }

  /// An operand's DaemonSet with the GPU Operator's name, owner and mark, and a pod that gpufleet would never write.
  void leave_an_operand(const std::string& name, const std::string& image) {
    const Json policy = api.get(kinds::cluster_policies, policy_name);
    const Json labels{{"app", name}};
    const Json owner{{"apiVersion", "nvidia.com/v1"},
                     {"kind", "ClusterPolicy"},
                     {"name", policy_name},
                     {"uid", at(policy, {"metadata", "uid"})},
                     {"controller", true}};
    Json set{{"apiVersion", "apps/v1"}, {"kind", "DaemonSet"}};
    set["metadata"] = {{"name", name},
                       {"namespace", lab::operator_namespace},
                       {"labels", labels},
                       {"annotations", {{"nvidia.com/last-applied-hash", "1"}}},
                       {"ownerReferences", Json::array({owner})}};
    set["spec"]["selector"]["matchLabels"] = labels;
    set["spec"]["template"]["metadata"]["labels"] = labels;
    set["spec"]["template"]["spec"]["containers"].push_back({{"name", "main"}, {"image", image}});
    api.create(set);
    lab::wait_until("the pods of " + name, [&] { return ready_pods(name).size() == 2; });
  }

  /// Runs one of the shell blocks under a heading, in a folder that looks like a checkout. Charts that would be
  /// downloaded are replaced by their stand-ins.
  std::string follow(const std::string& page, const std::string& heading, int block = 0) {
    const std::string text = lab::read_file(lab::source_dir() / "docs" / page);
    const std::string opening = "```sh\n";
    std::size_t start = text.find("# " + heading + "\n");
    for (int passed = 0; passed <= block; ++passed) {
      start = text.find(opening, start);
      if (start == std::string::npos) throw lab::Failure(fmt::format("{} lacks commands under {}", page, heading));
      start += opening.size();
    }
    const auto folder = plane.dir().path() / "checkout";
    if (std::filesystem::create_directory(folder)) {
      std::filesystem::create_symlink(lab::source_dir() / "deploy", folder / "deploy");
      std::filesystem::create_symlink(std::filesystem::absolute(lab::gpufleet_program()), folder / "kubectl-gpufleet");
    }
    std::string script = "cd \"$0\"; PATH=$PWD:$PATH\n" + text.substr(start, text.find("```", start) - start);
    for (const auto& [remote, local] :
         StringMap{{"oci://registry.k8s.io/nfd", "\"$1\""}, {" nvidia/gpu-operator", " \"$1\""}}) {
      if (const auto found = script.find(remote); found != std::string::npos)
        script.replace(found, remote.size(), local);
    }
    const auto outcome = run_as_admin({"bash", "-eo", "pipefail", "-c", script, folder, stand_in()},
                                      {.patience = std::chrono::minutes(2)});
    if (outcome.exit_code != 0) throw lab::Failure(script + outcome.out + outcome.err);
    return outcome.out;
  }

  Json policy_spec() { return api.get(kinds::cluster_policies, policy_name).at("spec"); }
  std::string release_of(const kube::Resource& kind, const std::string& name) {
    return text_at(api.get(kind, name), {"metadata", "annotations", "meta.helm.sh/release-name"});
  }
  Json operator_replicas() {
    return at(api.get({"apps/v1", "Deployment", "deployments", true}, "gpu-operator"), {"spec", "replicas"});
  }
};

constexpr const char* device_plugin = "nvidia-device-plugin-daemonset";

TEST_F(Manual, TheFirstPageLeadsToACanaryRolloutAndOnlyAnEditRestartsAnOperand) {
  const std::string readme = "../README.md";
  const Names nodes = add_nodes("gpu", 2, {.lab_validator = false});
  follow(readme, "The GPU stack");
  start_deployment();
  follow(readme, "A pod with a GPU");
  wait_cluster_policy("ready");
  for (const char* app : {"nfd-worker", "nvidia-container-toolkit-daemonset", "nvidia-operator-validator",
                          device_plugin, "gpu-feature-discovery", "nvidia-dcgm-exporter"})
    lab::wait_until(app, [&] { return ready_pods(app).size() == nodes.size(); });

  follow(readme, "A canary rollout");
  lab::wait_until("the canary", [&] { return cli({"status"}).out.find("AwaitingApproval") != std::string::npos; });
  EXPECT_THAT(record.restarted(), testing::SizeIs(1));
  follow(readme, "A canary rollout", 1);
  EXPECT_EQ(record.restarted(), nodes);

  const auto upgrade = [&](const std::filesystem::path& chart, const std::string& setting) {
    const auto outcome = helm({"upgrade", "gpufleet", chart, "-n", lab::operator_namespace, "--reuse-values", setting});
    if (outcome.exit_code != 0) throw lab::Failure(outcome.err);
  };
  NameSet others = ready_pods();
  const NameSet plugins = ready_pods(device_plugin);
  const auto chart = next_chart();
  upgrade(chart, "--set=controller.replicas=1");
  wait_quiet();
  EXPECT_EQ(ready_pods(), others);

  upgrade(chart, "--set=devicePlugin.env[0].name=A,devicePlugin.env[0].value=b");
  lab::wait_until("new device plugins", [&] {
    NameSet both = ready_pods(device_plugin);
    both.insert(plugins.begin(), plugins.end());
    return both.size() == 2 * nodes.size();
  });
  for (const auto& uid : plugins) others.erase(uid);
  EXPECT_THAT(ready_pods(), testing::IsSupersetOf(others));
}

TEST_F(Manual, TheSwitchRetiresTheGpuOperatorsReleaseAndRestartsNoPod) {
  const Names nodes = leave_the_gpu_operator();
  leave_an_operand("nvidia-container-toolkit-daemonset", "registry.example/toolkit:v1");
  leave_an_operand("nvidia-operator-validator", "registry.example/validator:v1");
  leave_an_operand(device_plugin, "registry.example/plugin:v1");
  lab::wait_until("Node Feature Discovery", [&] { return ready_pods("nfd-worker").size() == nodes.size(); });
  add_workload("training", nodes[0]);
  const NameSet pods = ready_pods();
  const Json before = api.get(kinds::cluster_policies, policy_name);
  const char* const worker = "gpu-operator-node-feature-discovery-worker";
  forget();

  follow("takeover.md", "1. Save the values");
  EXPECT_THAT(follow("takeover.md", "1. Save the values", 1), testing::HasSubstr("cluster-policy"));
  follow("takeover.md", "2. Stop upstream and install gpufleet");
  start_deployment();
  follow("takeover.md", "2. Stop upstream and install gpufleet", 1);
  follow("takeover.md", "3. Retire upstream's release");
  EXPECT_EQ(helm({"list", "-n", lab::operator_namespace, "--short"}).out, "gpufleet\n");
  EXPECT_THAT(kubectl({"get", "deployments,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings", "-n",
                       lab::operator_namespace, "-o", "name"})
                  .out,
              testing::Not(testing::HasSubstr("/gpu-operator\n")));
  follow("takeover.md", "4. Give Node Feature Discovery its own chart");
  wait_cluster_policy("ready");
  wait_quiet();

  EXPECT_THAT(ready_pods(), testing::IsSupersetOf(pods));
  EXPECT_THAT(record.cordons(), testing::IsEmpty());
  EXPECT_EQ(at(api.get(kinds::daemon_sets, worker), {"metadata", "generation"}), 1);
  EXPECT_THAT(helm({"get", "manifest", "gpu-operator", "-n", lab::operator_namespace}).out, testing::HasSubstr(worker));
  const Json after = api.get(kinds::cluster_policies, policy_name);
  EXPECT_EQ(at(after, {"metadata", "uid"}), at(before, {"metadata", "uid"}));
  EXPECT_EQ(at(after, {"spec", "daemonsets", "labels"}), at(before, {"spec", "daemonsets", "labels"}));
  EXPECT_EQ(release_of(kinds::cluster_policies, policy_name), "gpufleet");
  for (const char* map : {"sharing", "module-options"}) EXPECT_EQ(release_of(kinds::config_maps, map), "gpufleet");

  allow_refusals();  // the controller is no pod here, so it outlives its account
  follow("takeover.md", "Going back");
  controller().terminate();
  EXPECT_EQ(operator_replicas(), 1);
  EXPECT_EQ(release_of(kinds::cluster_policies, policy_name), "gpu-operator");
  EXPECT_EQ(at(policy_spec(), {"driver", "upgradePolicy", "autoUpgrade"}), false);
  EXPECT_THAT(ready_pods(), testing::IsSupersetOf(pods));
}

TEST_F(Manual, TakeoverMigrationAndGoingBackLeaveTheOtherOperandsAlone) {
  const Names nodes = leave_the_gpu_operator();
  Json expected = policy_spec();
  add_workload("training", nodes[0]);
  forget();

  follow("takeover.md", "The drivers alone");
  EXPECT_EQ(operator_replicas(), 0);
  start_deployment();
  wait_cluster_policy("ready");
  follow("takeover.md", "The drivers alone", 1);
  EXPECT_THAT(follow("migration.md", "If gpufleet's release made the ClusterPolicy"),
              testing::HasSubstr("nothing migrates"));
  EXPECT_EQ(policy_spec(), expected);
  EXPECT_THAT(record.restarted(), testing::IsEmpty());

  follow("migration.md", "After a takeover");
  wait_settled(nodes, lab::old_version);
  EXPECT_EQ(record.owners(nodes), NameSet{"default"});
  expect_the_full_flow(nodes);

  forget();
  allow_refusals();  // the controller is no pod here, so it outlives its account
  follow("takeover.md", "Giving the drivers back");
  controller().terminate();
  EXPECT_EQ(operator_replicas(), 1);
  expected.merge_patch({{"driver", {{"useNvidiaDriverCRD", true}, {"upgradePolicy", {{"autoUpgrade", false}}}}}});
  EXPECT_EQ(policy_spec(), expected);
  const Json driver = api.get(kinds::drivers, "default").at("spec");
  EXPECT_EQ(driver.at("default"), true);
  EXPECT_EQ(at(driver, {"upgradePolicy", "autoUpgrade"}), false);
  EXPECT_TRUE(api.exists(kinds::config_maps, "module-options"));
  lab::ensure_stays("the drivers", [&] { return record.restarted().empty(); });
}

TEST_F(Manual, TakingOwnershipKeepsTheOtherOperandsAndPlanSeesNoChangeAfterIt) {
  leave_the_gpu_operator();
  const Json before = policy_spec();
  const lab::Arguments chart{"gpufleet",
                             chart_dir(),
                             "-n",
                             lab::operator_namespace,
                             "-f",
                             stand_in() / "values.yaml",
                             "--set=extraObjects=null"};
  const auto with_chart = [&](lab::Arguments arguments) {
    arguments.insert(arguments.end(), chart.begin(), chart.end());
    const auto outcome = helm(arguments);
    if (outcome.exit_code != 0) throw lab::Failure(outcome.err);
    return outcome.out;
  };
  with_chart({"install", "--take-ownership"});
  with_chart({"upgrade"});
  const Json after = policy_spec();
  for (const char* section : {"toolkit", "dcgm", "dcgmExporter", "devicePlugin", "gfd", "mig", "nodeStatusExporter"})
    EXPECT_EQ(at(after, {section}), before.at(section)) << section;
  EXPECT_EQ(at(after, {"operator", "defaultRuntime"}), "containerd");

  // The chart reads the labels that it keeps from the cluster, which takes a dry run on the server.
  const auto plan = cli({"plan", "-f", "-", "-o", "json"}, with_chart({"template", "--dry-run=server"}));
  ASSERT_EQ(plan.exit_code, 0) << plan.err;
  EXPECT_EQ(Json::parse(plan.out).at("objects").at(0).at("fields"), Json::array());
}

TEST_F(Helm, ServerSideApplyCanEmptyEverySectionThatTheChartLeavesEmpty) {
  for (const char* settings : {"operands.enabled=true,rolloutPolicy.spec.prePull=true",
                               "daemonsets.tolerations=null,daemonsets.priorityClassName=null"}) {
    const auto rendered = helm({"template", "gpufleet", chart_dir(), "-n", lab::operator_namespace,
                                "--set=rolloutPolicy.enabled=true", "--set", settings});
    const auto applied = kubectl({"apply", "--server-side", "-f", "-"}, rendered.out);
    EXPECT_EQ(applied.exit_code, 0) << rendered.err << applied.err;
  }
  EXPECT_EQ(api.get(kinds::rollout_policies, "default")["spec"], Json::object());
}

TEST_F(Helm, TheCrdsRefuseAMisspeltFieldAndTakeARetiredOneUnderServerSideApply) {
  const auto apply = [&](const Json& changes) {
    Json policy = lab::make_cluster_policy({{"useNvidiaDriverCRD", false}});
    policy["spec"].merge_patch(changes);
    return kubectl({"apply", "--server-side", "-f", "-"}, to_text(policy));
  };
  for (const char* changes :
       {R"({"driver": {"upgradePolicy": {"waitForCompletion": {"misspelt": "a"}}}})", R"({"gds": {"misspelt": true}})",
        R"({"operator": {"misspelt": true}})", R"({"psa": {"misspelt": true}})", R"({"misspelt": {}})"}) {
    const auto outcome = apply(Json::parse(changes));
    EXPECT_NE(outcome.exit_code, 0) << changes;
    EXPECT_THAT(outcome.err, testing::HasSubstr("misspelt"));
  }
  const auto old =
      apply(Json::parse(R"({"toolkit": {"tolerations": [{}]}, "operator": {"initContainer": {"image": "cuda"}},
      "driver": {"rollingUpdate": {"maxUnavailable": "1"}, "tolerations": [{"operator": "Exists"}]}})"));
  EXPECT_EQ(old.exit_code, 0) << old.err;
  const auto rendered = cli({"render", "-f", "-"}, kubectl({"get", "clusterpolicies", "-o", "yaml"}).out);
  EXPECT_EQ(rendered.exit_code, 0) << rendered.err;
  EXPECT_THAT(rendered.err, testing::HasSubstr("spec.driver.rollingUpdate: has no effect"));
}

}  // namespace
}  // namespace gpufleet::e2e
