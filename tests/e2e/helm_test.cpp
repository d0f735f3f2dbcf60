// The life of a Helm release. No container runs in the lab, so the test starts the Deployment's command itself.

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

}  // namespace
}  // namespace gpufleet::e2e
