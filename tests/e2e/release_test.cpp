// What earlier releases promised. Each has a folder in releases/, which its own program wrote with the last tests here.

#include <fstream>
#include <sstream>

#include "base/text.hpp"
#include "tests/e2e/interfaces.hpp"
#include "tests/e2e/rollout_fixture.hpp"

namespace gpufleet::e2e {
namespace {

using testing::IsEmpty;

std::filesystem::path releases_dir() {
  return lab::source_dir() / "tests/e2e/releases";
}

Names recorded_releases() {
  Names versions;
  for (const auto& folder : std::filesystem::directory_iterator(releases_dir())) {
    versions.push_back(folder.path().filename());
  }
  return versions;
}

Names lines_of(const std::filesystem::path& file) {
  Names lines;
  std::istringstream text(lab::read_file(file));
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

/// Two rollouts stand still. The canary main-0000 is done, and the policy "fleet" awaits approval. Of the driver
/// "side", which has no policy, side-0000 is done, side-0001 is cordoned and waits for a job, and side-0002 is queued.
class StoppedRollouts : public RolloutFixture {
 protected:
  const Names all_nodes{"main-0000", "main-0001", "main-0002", "side-0000", "side-0001", "side-0002"};
  const Names policy_nodes{"gpu-0000", "gpu-0001"};  // of the other recording, in ClusterPolicy mode
  NameSet interfaces;

  void note_output(lab::Arguments command, const std::vector<Json>& input = {}) {
    command.insert(command.end(), {"-o", "json"});
    const lab::Outcome outcome = cli(command, to_text({{"apiVersion", "v1"}, {"kind", "List"}, {"items", input}}));
    ASSERT_NE(outcome.out, "") << outcome.err;
    Json output = Json::parse(outcome.out);
    if (command.front() == "render") output["items"].clear();  // Kubernetes defines these
    interfaces.merge(json_fields_of(command.front(), output));
  }

  void note_outputs() {
    note_output({"status"});
    for (const char* node : {"main-0001", "side-0001", "side-0002"}) note_output({"explain", node});
    const Json edit = lab::make_default_driver("main", {{"version", "590.1.0"}});
    note_output({"render", "-f", "-"}, {edit});
    note_output({"plan", "-f", "-"}, {edit});
    const Json cannot_run{{"nodeSelector", {{"pool", "side"}}}, {"certConfig", {{"name", "missing"}}}};
    note_output({"plan", "-f", "-"}, {lab::make_driver("side", cannot_run)});
    interfaces.merge(metrics_of(controller().metrics()));
  }

  /// Lets both rollouts end, and then fails a node and makes a conflict and other trouble, so that those are reported
  /// too.
  void finish(const std::filesystem::path& chart) {
    note_outputs();
    note_output({"approve", "fleet"});
    api.remove(kinds::pods, "training", lab::jobs_namespace);
    wait_settled(all_nodes, lab::new_version);
    wait_quiet();
    EXPECT_EQ(record.restarted(), (Names{"main-0001", "main-0002", "side-0001", "side-0002"}));
    EXPECT_THAT(record.cordoned(), IsEmpty());
    note_outputs();

    edit_driver("side", {{"version", lab::crashing_version}});
    wait_state("side-0000", "upgrade-failed");
    api.create(lab::make_driver("rival", {{"nodeSelector", {{"pool", "side"}}}}));
    api.create(lab::make_rollout_policy("misspelt", {{"drivers", {"mian"}}}));
    add_workload("serving", "main-0001", {.labels = {{"app", "serving"}}});
    api.create(lab::make_disruption_budget("serving", {{"app", "serving"}}, 1));
    wait_driver("rival", "notReady");
    wait_quiet();
    note_outputs();
    for (const char* command : {"pause", "resume"}) note_output({command, "fleet"});
    note_output({"retry", "side-0000"});
    interfaces.merge(flags_of(lab::gpufleet_program()));
    interfaces.merge(values_and_fields_of(chart));
  }
};

class Release : public StoppedRollouts, public testing::WithParamInterface<std::string> {
 protected:
  /// Straight into etcd, since the API server would give each object a new UID, and names are made from those.
  void restore(const std::filesystem::path& file) {
    plane.controller_manager().kill();
    for (const std::string& line : lines_of(file)) {
      const Json entry = Json::parse(line);
      plane.put_into_etcd(entry.at("key"), to_text(entry.at("value")));
    }
    plane.controller_manager().restart();
  }
};

TEST_P(Release, ItsRolloutsGoOnWithNoExtraRestartAndItsInterfacesRemain) {
  const auto folder = releases_dir() / GetParam();
  restore(folder / "stored.jsonl");
  wait_settled({"main-0000", "side-0000"}, lab::new_version);
  const Json approval = at(api.get(kinds::rollout_policies, "fleet"), {"status", "drivers"}).at(0).at("approval");
  forget();

  start_controller();
  lab::wait_until("the controller to report", [&] {
    return controller().metric("gpufleet_rollout_blocked_nodes", {{"reason", "AwaitingApproval"}}) == 2;
  });
  wait_quiet(std::chrono::seconds(3));
  EXPECT_THAT(record.restarted(), IsEmpty());
  EXPECT_THAT(record.evicted(), IsEmpty());
  for (const std::string& node : all_nodes) EXPECT_THAT(record.states(node), IsEmpty()) << node;
  EXPECT_EQ(record.cordoned(), NameSet{"side-0001"});
  EXPECT_EQ(at(api.get(kinds::rollout_policies, "fleet"), {"status", "drivers"}).at(0).at("approval"), approval);

  finish(chart_dir());
  Names gone = lines_of(folder / "interfaces.txt");
  ASSERT_THAT(gone, testing::Not(IsEmpty()));
  std::erase_if(gone, [&](const std::string& line) { return interfaces.contains(line); });
  EXPECT_THAT(gone, IsEmpty()) << fmt::format("{}", fmt::join(gone, "\n"));
}

TEST_P(Release, TheDriverOfItsClusterPolicyRestartsOnlyForAnEdit) {
  restore(releases_dir() / GetParam() / "stored-cluster-policy.jsonl");
  wait_settled(policy_nodes, lab::old_version);
  forget();
  start_controller();
  wait_settled(add_nodes("late", 1), lab::old_version);
  wait_quiet(std::chrono::seconds(3));
  EXPECT_THAT(record.restarted(), IsEmpty());
  EXPECT_THAT(record.cordons(), IsEmpty());

  // The same digest, so the jobs stay.
  add_workload("training", policy_nodes[0]);
  edit_cluster_policy({{"daemonsets", {{"labels", {{"team", "ml"}}}}}});
  lab::wait_until("each driver to restart", [&] { return record.restarted().size() == policy_nodes.size() + 1; });
  wait_settled(policy_nodes, lab::old_version);
  EXPECT_THAT(record.evicted(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Earlier, Release, testing::ValuesIn(recorded_releases()));

/// docs/development.md has the command.
class RecordRelease : public StoppedRollouts {
 protected:
  std::filesystem::path controller_kubeconfig() override { return plane.controller_kubeconfig(); }

  static std::filesystem::path folder() {
    const std::string version = lab::run({lab::gpufleet_program(), "--version"}).out;
    auto made = releases_dir() / trim(std::string_view(version).substr(version.rfind(' ') + 1));
    std::filesystem::create_directories(made);
    return made;
  }

  void stop_two_rollouts() {
    add_nodes("main", 3, {.labels = {{"pool", "main"}}});
    add_nodes("side", 3, {.labels = {{"pool", "side"}}});
    const Json waits{{"waitForCompletion", {{"podSelector", "app=training"}}}};
    install({lab::make_cluster_policy(), lab::make_default_driver("main"),
             lab::make_driver("side", {{"nodeSelector", {{"pool", "side"}}}, {"upgradePolicy", waits}})});
    wait_settled(all_nodes, lab::old_version);
    govern(R"({"drivers": ["main"], "stages": [{"nodes": 1, "approval": "Manual"}]})");
    add_workload("training", "side-0001", {.labels = {{"app", "training"}}});
    for (const char* driver : {"main", "side"}) edit_driver(driver, {{"version", lab::new_version}});
    wait_blocked("AwaitingApproval", 2);
    wait_state("side-0001", "wait-for-jobs-required");
    wait_quiet(std::chrono::seconds(5));
  }

  /// One object a line, with its key in etcd.
  void save(const std::filesystem::path& file) {
    constexpr kube::Resource roles{"rbac.authorization.k8s.io/v1", "Role", "roles", true};
    constexpr kube::Resource role_bindings{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true};
    constexpr kube::Resource cluster_roles{"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles"};
    constexpr kube::Resource cluster_bindings{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding",
                                              "clusterrolebindings"};
    const std::string support = "gpufleet.io/support";
    const std::vector<std::tuple<kube::Resource, std::string, std::string>> collections{
        {kinds::cluster_policies, "nvidia.com/clusterpolicies", ""},
        {kinds::drivers, "nvidia.com/nvidiadrivers", ""},
        {kinds::rollout_policies, "gpufleet.io/rolloutpolicies", ""},
        {kinds::service_accounts, "serviceaccounts", support},
        {kinds::config_maps, "configmaps", support},
        {roles, "roles", support},
        {role_bindings, "rolebindings", support},
        {cluster_roles, "clusterroles", support},
        {cluster_bindings, "clusterrolebindings", support},
        {kinds::nodes, "minions", ""},
        {kinds::daemon_sets, "daemonsets", ""},
        {kinds::revisions, "controllerrevisions", ""},
        {kinds::pods, "pods", ""}};
    std::ofstream out(file);
    for (const auto& [kind, prefix, selector] : collections) {
      for (Json object : api.list(kind, "", selector)) {
        object.update({{"apiVersion", kind.api_version}, {"kind", kind.kind}});
        for (const char* key : {"resourceVersion", "managedFields"}) object["metadata"].erase(key);
        const auto key = std::filesystem::path("/registry") / prefix / text_at(object, {"metadata", "namespace"}) /
                         text_at(object, {"metadata", "name"});
        out << to_text({{"key", key.string()}, {"value", object}}) << '\n';
      }
    }
  }
};

TEST_F(RecordRelease, DISABLED_ItsRolloutsAndInterfaces) {
  stop_two_rollouts();
  save(folder() / "stored.jsonl");
  forget();
  finish(lab::default_crds().parent_path());
  std::ofstream(folder() / "interfaces.txt") << fmt::format("{}\n", fmt::join(interfaces, "\n"));
}

TEST_F(RecordRelease, DISABLED_TheDriverOfItsClusterPolicy) {
  add_nodes("gpu", 2);
  install({lab::make_cluster_policy({{"useNvidiaDriverCRD", false}})});
  wait_settled(policy_nodes, lab::old_version);
  wait_quiet(std::chrono::seconds(5));
  save(folder() / "stored-cluster-policy.jsonl");
}

}  // namespace
}  // namespace gpufleet::e2e
