#include <fmt/format.h>

#include "kube/yaml/documents.hpp"
#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

using lab::new_version;
using lab::old_version;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

class Options : public Fixture {
 protected:
  static constexpr kube::Resource cluster_roles{"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles"};
  static constexpr kube::Resource role_bindings{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", true};
  static constexpr kube::Resource constraints{"security.openshift.io/v1", "SecurityContextConstraints",
                                              "securitycontextconstraints"};
  static constexpr kube::Resource proxies{"config.openshift.io/v1", "Proxy", "proxies"};

  static Json core_object(const char* kind, const char* name, const Json& data) {
    return {{"apiVersion", "v1"}, {"kind", kind}, {"metadata", {{"name", name}}}, {"data", data}};
  }

  std::string daemon_set_of(const std::string& node) { return record.driver_pod(node).value().daemon_set; }
  Json live_pod_spec(const std::string& node) {
    return api.get(kinds::pods, record.driver_pod(node).value().name)["spec"];
  }

  void serve(const kube::Resource& kind) {
    const std::string_view group = kind.api_version.substr(0, kind.api_version.find('/'));
    Json version{{"name", "v1"}, {"served", true}, {"storage", true}};
    version["schema"]["openAPIV3Schema"] = {{"type", "object"}, {"x-kubernetes-preserve-unknown-fields", true}};
    api.create({{"apiVersion", kinds::crds.api_version},
                {"kind", kinds::crds.kind},
                {"metadata", {{"name", fmt::format("{}.{}", kind.plural, group)}}},
                {"spec",
                 {{"group", group},
                  {"scope", kind.namespaced ? "Namespaced" : "Cluster"},
                  {"names", {{"kind", kind.kind}, {"plural", kind.plural}}},
                  {"versions", Json::array({version})}}}});
    lab::wait_until(fmt::format("{} to be served", kind.plural), [&] { return api.list(kind).is_array(); });
  }

  void pose_as_openshift() {
    add_namespace("openshift");
    for (const auto& kind : {constraints,
                             proxies,
                             {"config.openshift.io/v1", "ClusterVersion", "clusterversions"},
                             {"image.openshift.io/v1", "ImageStream", "imagestreams", true}})
      serve(kind);
    const auto applied = kubectl({"create", "-f", lab::source_dir() / "tests/unit/render/samples/openshift.yaml"});
    ASSERT_EQ(applied.exit_code, 0) << applied.err;
  }

  /// What the API server says against a change, or "".
  std::string objection(const std::function<void()>& change) {
    try {
      change();
    } catch (const lab::Failure& refusal) {
      return refusal.what();
    }
    return "";
  }
};

TEST_F(Options, AMissingConfigMapOrSecretHoldsTheDriverUntilItExistsAndDriftIsRepaired) {
  const auto nodes = add_nodes("gpu", 1);
  install({lab::make_default_driver("main", {{"useOpenKernelModules", true}})});
  wait_settled(nodes, old_version);
  lab::wait_until("a warning about the idle field", [&] {
    return testing::Matches(Contains(HasSubstr("spec.useOpenKernelModules: has no effect")))(events_about("main"));
  });
  forget();

  edit_driver("main", {{"secretEnv", "tokens"}, {"kernelModuleConfig", {{"name", "options"}}}});
  wait_driver("main", "notReady", "spec.secretEnv: Secret \"tokens\"");
  api.create(core_object("Secret", "tokens", {{"TOKEN", "c2VjcmV0"}}));
  wait_driver("main", "notReady", "spec.kernelModuleConfig.name: ConfigMap \"options\"");
  EXPECT_THAT(record.cordons(), IsEmpty());
  api.create(core_object("ConfigMap", "options", {{"nvidia.conf", "A=1"}}));
  lab::wait_until("the restart", [&] { return record.restarted() == nodes; });
  wait_settled(nodes, old_version);
  wait_driver("main", "ready");
  EXPECT_THAT(to_text(live_pod_spec(nodes[0])), HasSubstr("/drivers/nvidia.conf"));
  EXPECT_EQ(live_pod_spec(nodes[0])["containers"][0]["envFrom"][0]["secretRef"]["name"], "tokens");

  forget();
  const std::string set = daemon_set_of(nodes[0]);
  const std::string account = text_at(live_pod_spec(nodes[0]), {"serviceAccountName"});
  const Json spec = api.get(kinds::daemon_sets, set)["spec"];
  const Json rules = api.get(cluster_roles, account)["rules"];
  const Json script = api.get(kinds::config_maps, "nvidia-driver-startup-probe")["data"];
  api.patch(kinds::daemon_sets, set, {{"spec", {{"template", {{"spec", {{"hostPID", false}}}}}}}});
  api.patch(cluster_roles, account, {{"rules", Json::array({rules[0]})}});
  api.patch(kinds::config_maps, "nvidia-driver-startup-probe", {{"data", {{"startup-probe.sh", "true"}}}});
  api.remove(role_bindings, account);
  api.remove(kinds::service_accounts, account);
  lab::wait_until("the DaemonSet to be repaired", [&] { return api.get(kinds::daemon_sets, set)["spec"] == spec; });
  lab::wait_until("the managed objects to be repaired", [&] {
    return api.get(cluster_roles, account)["rules"] == rules && api.exists(role_bindings, account) &&
           api.exists(kinds::service_accounts, account) &&
           api.get(kinds::config_maps, "nvidia-driver-startup-probe")["data"] == script;
  });
  wait_quiet();
  EXPECT_THAT(record.restarted(), IsEmpty());

  // A vGPU host manager gets its DaemonSet even while none of its nodes is for virtual machines.
  api.create(lab::make_driver("hosts", {{"driverType", "vgpu-host-manager"}, {"nodeSelector", {{"pool", "hosts"}}}}));
  add_nodes("host", 1, {.labels = {{"pool", "hosts"}}});
  lab::wait_until("the host manager's DaemonSet", [&] {
    return api.list(kinds::daemon_sets, lab::operator_namespace, "app.kubernetes.io/component=nvidia-vgpu-host-manager")
               .size() == 1;
  });
  wait_driver("hosts", "ready");
}

TEST_F(Options, OnOpenShiftEachRhcosVersionGetsItsToolkitAndTheProxyIsFollowed) {
  pose_as_openshift();
  const auto on_rhcos = [&](const std::string& prefix, const std::string& version) {
    return add_nodes(prefix, 1,
                     {.labels = {{rules::label::rhcos_version, version}}, .os = "rhcos", .os_version = "4.17"})[0];
  };
  const Names nodes{on_rhcos("known", "417.94.202412180008-0"), on_rhcos("newer", "418.94.1-0")};
  install({lab::make_default_driver("main")});
  wait_settled(nodes, old_version);

  EXPECT_EQ(live_pod_spec(nodes[0])["containers"][1]["image"], "registry.example/toolkit:417");
  EXPECT_THAT(to_text(live_pod_spec(nodes[0])), HasSubstr("http://egress.example:443"));
  EXPECT_THAT(to_text(live_pod_spec(nodes[1])), HasSubstr("RHCOS_IMAGE_MISSING"));
  EXPECT_TRUE(api.exists(constraints, "nvidia-gpu-driver-main-rhcos4.17"));

  // OpenShift fills in the bundle, and that is no drift.
  const Json bundle{{"ca-bundle.crt", "certificates"}};
  api.patch(kinds::config_maps, "gpu-operator-trusted-ca", {{"data", bundle}});
  forget();
  api.patch(proxies, "cluster", {{"spec", {{"httpsProxy", "http://other.example:443"}}}});
  lab::wait_until("both drivers to restart", [&] { return record.restarted() == nodes; });
  wait_settled(nodes, old_version);
  EXPECT_THAT(to_text(live_pod_spec(nodes[0])), HasSubstr("http://other.example:443"));
  EXPECT_EQ(record.peak_cordoned(), 1U);
  EXPECT_EQ(api.get(kinds::config_maps, "gpu-operator-trusted-ca")["data"], bundle);
}

TEST_F(Options, TheClusterPolicyServesEachSystemAndItsVgpuManagerServesVirtualMachineHosts) {
  const auto ubuntu = add_nodes("ubuntu", 1)[0];
  install({lab::make_cluster_policy({{"useNvidiaDriverCRD", false}}), lab::make_default_driver("idle")});
  wait_settled({ubuntu}, old_version);
  const auto rhel = add_nodes("rhel", 1, {.os = "rhel", .os_version = "9.4"})[0];
  wait_settled({rhel}, old_version);
  EXPECT_EQ(daemon_set_of(ubuntu), "nvidia-driver-daemonset");
  EXPECT_EQ(daemon_set_of(rhel), "nvidia-driver-daemonset-rhel9");
  EXPECT_EQ(record.owners({ubuntu, rhel}), NameSet{""});
  wait_driver("idle", "disabled");

  forget();
  edit_cluster_policy({{"driver", {{"version", new_version}}}});
  wait_settled({ubuntu, rhel}, new_version);
  wait_cluster_policy("ready");
  EXPECT_EQ(record.driver_tag(ubuntu), fmt::format("{}-ubuntu22.04", new_version));
  EXPECT_EQ(record.driver_tag(rhel), fmt::format("{}-rhel9", new_version));
  EXPECT_EQ(record.peak_cordoned(), 1U);

  forget();
  Json manager{{"enabled", true}, {"repository", "registry.example"}, {"image", "vgpu-manager"}, {"version", "570"}};
  manager["driverManager"]["image"] = "registry.example/manager:v1";
  edit_cluster_policy({{"sandboxWorkloads", {{"enabled", true}}}, {"vgpuManager", manager}});
  lab::wait_until("automatic upgrades to be off",
                  [&] { return record.annotation(ubuntu, rules::annotation::upgrade_enabled).empty(); });
  const auto host = add_nodes("host", 1, {.labels = {{rules::label::workload_config, "vm-vgpu"}}})[0];
  lab::wait_until("a vGPU manager", [&] {
    const auto pods = record.pods();
    return std::any_of(pods.begin(), pods.end(), [&](const lab::PodView& pod) {
      return pod.node == host && pod.ready && pod.daemon_set == "nvidia-vgpu-manager-daemonset";
    });
  });
  wait_cluster_policy("ready");
  EXPECT_EQ(record.label(host, rules::label::deploy_driver), "");
  EXPECT_THAT(record.restarted(), IsEmpty());
}

TEST_F(Options, TheCrdsRefuseMistakesAndTakeEverySampleAsWritten) {
  const auto samples = lab::source_dir() / "tests/unit/render/samples";
  const auto strict =
      kubectl({"create", "--dry-run=server", "-f", samples / "driver.yaml", "-f", samples / "policy.yaml"});
  EXPECT_EQ(strict.exit_code, 0) << strict.err;
  const Json policy = api.create(lab::make_cluster_policy());
  EXPECT_EQ(at(policy, {"spec", "toolkit", "enabled"}), false) << "another operand's section is kept";

  Json bare = lab::make_driver("main");
  bare["spec"] = {{"usePrecompiled", false}, {"upgradePolicy", Json::object()}};
  EXPECT_EQ(api.create(bare)["spec"], Json::parse(R"({"default": false, "driverType": "gpu", "usePrecompiled": false,
      "image": "nvcr.io/nvidia/driver", "kernelModuleType": "auto",
      "upgradePolicy": {"autoUpgrade": true, "maxParallelUpgrades": 1, "maxUnavailable": "25%"}})"));

  const StringMap refused{
      {R"({"nodeSelector": {"nvidia.com/gpu.driver.owner": "x"}})", "reserved"},
      {R"({"nodeSelector": {"nvidia.com/gpu-operator.driver.owner": "x"}})", "reserved"},
      {R"({"nodeSelector": {"gpufleet.io/pool": "x"}})", "reserved"},
      {R"({"default": true, "nodeSelector": {"a": "b"}})", "cannot have a nodeSelector"},
      {R"({"driverType": "vgpu"})", "driverType is immutable"},
      {R"({"usePrecompiled": true})", "usePrecompiled is immutable"},
      {R"({"upgradePolicy": {"maxUnavailable": "abc"}})", "a percentage like 25%"},
      {R"({"upgradePolicy": {"maxUnavailable": -1}})", "a percentage like 25%"},
      {R"({"upgradePolicy": {"maxParallelUpgrades": -1}})", "maxParallelUpgrades"},
  };
  for (const auto& refusal : refused)
    EXPECT_THAT(objection([&] { edit_driver("main", Json::parse(refusal.first)); }), HasSubstr(refusal.second));
  const auto budget = [](const Json& value) { return Json{{"upgradePolicy", {{"maxUnavailable", value}}}}; };
  for (const Json& value : {Json(0), Json(3), Json("100%")})
    EXPECT_EQ(objection([&] { edit_driver("main", budget(value)); }), "");
  EXPECT_THAT(objection([&] {
                edit_cluster_policy({{"driver", budget("1.5%")}});
              }),
              HasSubstr("a percentage like 25%"));

  api.patch_status(kinds::drivers, "main", {{"state", "notReady"}, {"nodes", {{"total", 12}, {"upToDate", 7}}}});
  EXPECT_THAT(kubectl({"get", "nvd"}).out, testing::ContainsRegex("main +notReady +false +12 +7 "));
}

// It needs no cluster.
TEST(RenderCommand, PrintsObjectsThatCanBeReadBackOrNamesFileLineAndField) {
  const auto samples = lab::source_dir() / "tests/unit/render/samples";
  const lab::Arguments command{lab::gpufleet_program(),    "render", "--os", "sles15.6", "-f", "-", "-f",
                               samples / "references.yaml"};
  const std::string driver = lab::read_file(samples / "driver.yaml");
  const auto good = lab::run(command, {.input = driver});
  ASSERT_EQ(good.exit_code, 0) << good.err;
  const auto documents = kube::parse_documents(good.out, "output");
  ASSERT_TRUE(documents && documents->size() == 7);
  EXPECT_EQ(documents->back().value["metadata"]["name"], "nvidia-gpu-driver-sles15.6-67cc6dbb79");
  EXPECT_THAT(to_text(documents->back().value), HasSubstr(R"("value":"3321768441")"));

  const Json item = kube::parse_documents(driver, "driver").value().at(0).value;
  const Json list{{"apiVersion", "v1"}, {"kind", "List"}, {"items", Json::array({item})}};
  EXPECT_EQ(lab::run(command, {.input = "\xEF\xBB\xBF" + list.dump(2)}).out, good.out);

  const auto bad = lab::run(command, {.input = driver + "  hostNetwork: 1\n  toleration: []\n"});
  const auto lines = std::count(driver.begin(), driver.end(), '\n');
  EXPECT_EQ(bad.exit_code, 1);
  EXPECT_THAT(bad.out, IsEmpty());
  EXPECT_THAT(bad.err, HasSubstr(fmt::format("<stdin>:{}: spec.hostNetwork: must be true or false", lines + 1)));
  EXPECT_THAT(bad.err, HasSubstr(fmt::format("<stdin>:{}: spec.toleration: unknown field", lines + 2)));
}

TEST_F(Options, APolicyThatNamesNoImageTakesTheControllersInEveryCommand) {
  const auto image = [](const char* version) {
    return StringMap{{"DRIVER_IMAGE", fmt::format("nvcr.io/nvidia/driver:{}", version)}};
  };
  const Json policy = lab::make_cluster_policy(
      {{"useNvidiaDriverCRD", false}, {"repository", nullptr}, {"image", nullptr}, {"version", nullptr}});
  const auto with_policy = [&](const char* command, const StringMap& environment) {
    const lab::Outcome outcome = run_as_admin({lab::gpufleet_program(), command, "-f", "-", "-o", "json"},
                                              {.input = to_text(policy), .environment = environment});
    EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
    return outcome.out;
  };
  const auto nodes = add_nodes("gpu", 1);
  EXPECT_THAT(with_policy("render", image(old_version)), HasSubstr("driver:580.65.06-ubuntu22.04"));
  EXPECT_THAT(with_policy("plan", image(old_version)), HasSubstr("driver:580.65.06-ubuntu22.04"));
  install({policy}, {.environment = image(old_version)});
  wait_settled(nodes, old_version);
  EXPECT_EQ(cli({"status", "--wait", "--timeout=1m"}).exit_code, 0) << "although it has no such variable itself";
  EXPECT_THAT(Json::parse(with_policy("plan", {}))["nodes"], IsEmpty());

  controller().terminate();
  start_controller({.environment = image(new_version)});
  wait_settled(nodes, new_version);
}

}  // namespace
}  // namespace gpufleet::e2e
