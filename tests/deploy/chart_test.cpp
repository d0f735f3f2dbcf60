// What the real Helm renders from the chart.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kube/yaml/documents.hpp"
#include "lab/process.hpp"
#include "lab/scratch.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::chart {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* folder = "deploy/helm/gpufleet";
constexpr const char* driver_mode = "driver.nvidiaDriverCRD.enabled=true";
constexpr const char* with_operands = "operands.enabled=true";
constexpr const char* with_gpu_cluster = "gpuCluster.deployCR=true,clusterPolicy.deployCR=false";

lab::Outcome helm_template(const lab::Arguments& settings, const std::string& values = "{}") {
  lab::Arguments argv{"helm", "template", "gpufleet", folder, "-n", "gpu-operator", "--kube-version=1.34.0", "-f", "-"};
  for (const auto& setting : settings) argv.push_back("--set=" + setting);
  return lab::run(argv, {.input = values});
}

/// By "KIND/name".
Json render(const lab::Arguments& settings, const std::string& values = "{}") {
  const auto outcome = helm_template(settings, values);
  if (outcome.exit_code != 0) throw lab::Failure(outcome.err);
  const auto documents = kube::parse_documents(outcome.out, "helm template");
  if (!documents) throw lab::Failure(documents.error().message());
  Json objects;
  for (const auto& document : *documents) {
    objects[text_at(document.value, {"kind"}) + "/" + text_at(document.value, {"metadata", "name"})] = document.value;
  }
  return objects;
}

std::string notes(const std::string& values) {
  const auto outcome =
      lab::run({"helm", "install", "gpufleet", folder, "--dry-run=client", "-f", "-"}, {.input = values});
  if (outcome.exit_code != 0) throw lab::Failure(outcome.err);
  return outcome.out.substr(outcome.out.rfind("NOTES:"));
}

/// The controller's variables, as NAME=value.
std::vector<std::string> variables_of(const Json& objects) {
  std::vector<std::string> variables;
  for (const Json& each :
       at(objects, {"Deployment/gpufleet", "spec", "template", "spec", "containers"}).at(0).at("env"))
    variables.push_back(text_at(each, {"name"}) + "=" + text_at(each, {"value"}));
  return variables;
}

Json yaml(const std::string& text) {
  return kube::parse_documents(text, "test").value().at(0).value;
}

TEST(Chart, RendersTheDefaultDriverExactlyWhenAllThreeValuesAreTrue) {
  for (unsigned bits = 0; bits < 8; ++bits) {
    const auto settings =
        fmt::format("driver.enabled={},driver.nvidiaDriverCRD.enabled={},driver.nvidiaDriverCRD.deployDefaultCR={}",
                    (bits & 1U) != 0, (bits & 2U) != 0, (bits & 4U) != 0);
    SCOPED_TRACE(settings);
    const auto objects = render({settings});
    EXPECT_EQ(objects.contains("NVIDIADriver/default"), bits == 7);
    EXPECT_EQ(text_at(objects, {"NVIDIADriver/default", "metadata", "labels", rules::label::default_driver}),
              bits == 7 ? "true" : "");
    const auto& driver = at(objects, {"ClusterPolicy/cluster-policy", "spec", "driver"});
    EXPECT_EQ(driver.at("enabled"), (bits & 1U) != 0);
    EXPECT_EQ(driver.at("useNvidiaDriverCRD"), (bits & 2U) != 0);
    for (const char* legacy : {"version", "repository", "manager", "upgradePolicy"}) {
      EXPECT_EQ(driver.contains(legacy), (bits & 2U) == 0) << legacy;
    }
  }
}

TEST(Chart, LeavesOutWhatTheClusterAlreadyHas) {
  const auto neither = render({driver_mode, "useExistingResources=true"});
  EXPECT_FALSE(neither.contains("NVIDIADriver/default"));
  EXPECT_FALSE(neither.contains("ClusterPolicy/cluster-policy"));
  const auto driver_only = render({driver_mode, "clusterPolicy.deployCR=false"});
  EXPECT_TRUE(driver_only.contains("NVIDIADriver/default"));
  EXPECT_FALSE(driver_only.contains("ClusterPolicy/cluster-policy"));
}

TEST(Chart, KeepsDriversUnlessToldOtherwise) {
  const auto kept = render({driver_mode});
  const auto not_kept = render({driver_mode, "keepDrivers=false"});
  const auto blank = render({driver_mode}, "keepDrivers:\ngds:\ngdrcopy:\n");
  for (const char* object : {"NVIDIADriver/default", "ClusterPolicy/cluster-policy"}) {
    EXPECT_EQ(text_at(kept, {object, "metadata", "annotations", "helm.sh/resource-policy"}), "keep");
    EXPECT_EQ(text_at(kept, {object, "metadata", "annotations", "argocd.argoproj.io/sync-options"}),
              "Prune=false,Delete=false");
    EXPECT_FALSE(not_kept.at(object).at("metadata").contains("annotations"));
    EXPECT_EQ(blank.at(object).at("metadata"), kept.at(object).at("metadata"));
  }
}

TEST(Chart, TakesAValuesFileWrittenForTheGpuOperatorInBothModes) {
  const auto values = lab::read_file("tests/deploy/gpu-operator-values.yaml");
  const auto legacy = render({}, values);
  const auto& policy = legacy.at("ClusterPolicy/cluster-policy").at("spec");
  const auto driver = render({driver_mode}, values).at("NVIDIADriver/default").at("spec");

  for (const auto& spec : {policy.at("driver"), driver}) {
    EXPECT_EQ(spec.at("version"), "580");
    EXPECT_EQ(spec.at("env").at(0).at("value"), "a: \"b\" {{ c }}");
    EXPECT_EQ(at(spec, {"upgradePolicy", "maxParallelUpgrades"}), 0);
    EXPECT_EQ(at(spec, {"upgradePolicy", "maxUnavailable"}), 2);
    EXPECT_EQ(at(spec, {"upgradePolicy", "podDeletion", "force"}), true);
    EXPECT_EQ(at(spec, {"licensingConfig", "nlsEnabled"}), false);
    EXPECT_FALSE(spec.contains("certConfig"));
  }
  EXPECT_EQ(at(policy, {"driver", "repoConfig", "configMapName"}), "mirror");
  EXPECT_EQ(at(driver, {"repoConfig", "name"}), "mirror");
  EXPECT_EQ(at(driver, {"licensingConfig", "name"}), "licence");
  EXPECT_EQ(at(driver, {"virtualTopologyConfig", "name"}), "topology");
  EXPECT_EQ(at(driver, {"gds", "image"}), "nvidia-fs");
  EXPECT_EQ(at(policy, {"gds", "enabled"}), true);

  // Only the user's labels: one with the chart's version would restart every driver on each release.
  const Json labels{{"team", "ml"}, {"empty", ""}, {"ticket", "20260101"}};
  EXPECT_EQ(driver.at("labels"), labels);
  EXPECT_EQ(at(policy, {"daemonsets", "labels"}), labels);
  EXPECT_THAT(to_text(legacy), Not(HasSubstr("not-for-gpufleet")));
}

TEST(Chart, TakesQuotedAndEmptyValuesAsTheGpuOperatorsChartDoes) {
  const std::string values = R"(
    daemonsets: {labels: {enabled: "yes"}, annotations: []}
    gds: {enabled: "false"}
    driver:
      usePrecompiled: "True"
      imagePullPolicy: ""
      imagePullSecrets: ""
      env: {}
      nvidiaDriverCRD: {enabled: "true"}
      upgradePolicy: {autoUpgrade: "no", maxParallelUpgrades: "2", maxUnavailable: "", drain: {timeoutSeconds: "0"}})";
  const Json spec = render({}, values).at("NVIDIADriver/default").at("spec");
  EXPECT_EQ(spec.at("usePrecompiled"), true);
  EXPECT_EQ(spec.at("labels"), (Json{{"enabled", "yes"}}));
  EXPECT_EQ(at(spec, {"upgradePolicy", "autoUpgrade"}), false);
  EXPECT_EQ(at(spec, {"upgradePolicy", "maxParallelUpgrades"}), 2);
  EXPECT_EQ(at(spec, {"upgradePolicy", "drain", "timeoutSeconds"}), 0);
  EXPECT_FALSE(spec.at("upgradePolicy").contains("maxUnavailable"));
  for (const char* empty : {"gds", "imagePullPolicy", "imagePullSecrets", "env", "annotations"})
    EXPECT_FALSE(spec.contains(empty)) << empty;
  EXPECT_EQ(at(render({}, "driver: {enabled: 'false'}"), {"ClusterPolicy/cluster-policy", "spec", "driver", "enabled"}),
            false);
}

TEST(Chart, TakesTheValuesOfOlderChartsAndItsNotesNameThem) {
  const std::string values = R"(
    toolkit: {enabled: true}
    daemonsets: {rollingUpdate: {maxUnavailable: "1"}}
    driver:
      securityContext: {privileged: true}
      tolerations: [{operator: Exists}]
      repoConfig: {destinationDir: /etc/yum.repos.d})";
  EXPECT_EQ(render({}, values), render({}));
  EXPECT_THAT(notes(values),
              HasSubstr("no effect on gpufleet:\n\n  toolkit\n  daemonsets.rollingUpdate\n"
                        "  driver.securityContext\n  driver.tolerations\n  driver.repoConfig.destinationDir"));
}

TEST(Chart, PodDeletionMayGoByTheNameOfItsField) {
  const auto objects =
      render({"driver.upgradePolicy.gpuPodDeletion.deleteEmptyDir=true",
              "driver.upgradePolicy.podDeletion.force=true,driver.upgradePolicy.podDeletion.timeoutSeconds=0"});
  EXPECT_EQ(at(objects, {"ClusterPolicy/cluster-policy", "spec", "driver", "upgradePolicy", "podDeletion"}),
            (Json{{"force", true}, {"deleteEmptyDir", true}, {"timeoutSeconds", 0}}));
}

TEST(Chart, TheDefaultDriverHasTheFieldUnlessItHasASelector) {
  EXPECT_EQ(at(render({driver_mode}), {"NVIDIADriver/default", "spec", "default"}), true);
  const Json narrow = render({driver_mode, "driver.nvidiaDriverCRD.nodeSelector.site=a"}).at("NVIDIADriver/default");
  EXPECT_FALSE(narrow.at("spec").contains("default"));
  EXPECT_EQ(at(narrow, {"metadata", "labels", rules::label::default_driver}), "true");
}

TEST(Chart, TurnsNoOtherOperandOff) {
  const Json spec = render({}).at("ClusterPolicy/cluster-policy").at("spec");
  for (const char* section : {"dcgm", "dcgmExporter", "devicePlugin", "gfd", "nodeStatusExporter", "toolkit"})
    EXPECT_EQ(spec.at(section), Json::object()) << section;
}

TEST(Chart, RendersExtraObjectsAsTemplates) {
  const auto objects = render({}, R"(
    extraObjects:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {space: "{{ .Release.Namespace }}"}}
      - |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }}-text})");
  EXPECT_EQ(at(objects, {"ConfigMap/map", "data", "space"}), "gpu-operator");
  EXPECT_TRUE(objects.contains("ConfigMap/gpufleet-text"));
}

TEST(Chart, GivesTheControllerEachDefaultImageOnce) {
  const auto objects = render({"psa.enabled=true"}, R"(
    operator: {env: [{name: GDS_IMAGE, value: gds}, {name: OTHER, value: other}]}
    controller:
      defaultImages: {driver: driver, gdrcopy: gdrcopy, vgpuManager: vgpu}
      env: [{name: DRIVER_MANAGER_IMAGE, value: manager}])");
  EXPECT_THAT(variables_of(objects),
              testing::UnorderedElementsAre("OPERATOR_NAMESPACE=gpu-operator", "DRIVER_IMAGE=driver",
                                            "DRIVER_MANAGER_IMAGE=manager", "GDS_IMAGE=gds", "GDRCOPY_IMAGE=gdrcopy",
                                            "VGPU_MANAGER_IMAGE=vgpu"));
  EXPECT_EQ(at(objects, {"ClusterPolicy/cluster-policy", "spec", "psa", "enabled"}), true);
}

TEST(Chart, GrantsTheRightToAnnotatePodsOnlyWhenAsked) {
  const Json rule = Json::parse(R"({"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"]})");
  EXPECT_THAT(render({with_operands})["ClusterRole/gpufleet"]["rules"], Not(testing::Contains(rule)));
  EXPECT_THAT(render({"controller.annotatePods=true"})["ClusterRole/gpufleet"]["rules"], testing::Contains(rule));
  EXPECT_THAT(helm_template({"rolloutPolicy.enabled=true,rolloutPolicy.spec.workloads.notice=1h"}).err,
              HasSubstr("set controller.annotatePods=true"));
}

TEST(Chart, RefusesAWrongValueByName) {
  for (const auto& [values, field] :
       StringMap{{"controller: {replica: 3}", "replica"},
                 {"gds: {version: 2.20}", "version"},
                 {"driver:", "missing property 'driver'"},
                 {"driver: {enabled: 'maybe'}", "enabled"},
                 {"driver: {verison: '580'}", "verison"},
                 {"driver: {manager: {imge: a}}", "imge"},
                 {"driver: {env: [{name: A, vaule: b}]}", "vaule"},
                 {"driver: {startupProbe: {periodSecond: 1}}", "periodSecond"},
                 {"driver: {upgradePolicy: {maxParalelUpgrades: 2}}", "maxParalelUpgrades"},
                 {"driver: {upgradePolicy: {drain: {enabled: true}}}", "enabled"},
                 {"daemonsets: {tolerations: [{kye: a}]}", "kye"},
                 {"vgpuManager: {driverManger: {}}", "driverManger"},
                 {"drivers: {version: '580'}", "drivers"},
                 {"daemonSets: {}", "daemonSets"},
                 {"operator: {use_ocp_driver_tolkit: true}", "tolkit"},
                 {"driver: {upgradePolicy: {maxUnavailable: abc}}", "maxUnavailable"},
                 {"driver: {nvidiaDriverCRD: {nodeSelector: {gpufleet.io/pool: a}}}", "gpufleet.io/pool"}}) {
    const auto outcome = helm_template({}, values);
    EXPECT_NE(outcome.exit_code, 0) << values;
    EXPECT_THAT(outcome.err, HasSubstr(field));
  }
}

TEST(Chart, TheControllerIsRedundantAndUnprivileged) {
  const auto objects = render({"controller.image.tag=sha256:abc"});
  EXPECT_EQ(at(objects, {"Deployment/gpufleet", "spec", "replicas"}), 2);
  const auto& pod = at(objects, {"Deployment/gpufleet", "spec", "template"});
  EXPECT_EQ(at(pod, {"metadata", "labels", rules::label::drain_skip}), "true");
  EXPECT_EQ(at(pod, {"spec", "securityContext", "runAsNonRoot"}), true);
  const auto& container = at(pod, {"spec", "containers"}).at(0);
  EXPECT_EQ(container.at("image"), "gpufleet@sha256:abc");
  EXPECT_EQ(at(container, {"securityContext", "readOnlyRootFilesystem"}), true);
  EXPECT_EQ(at(objects, {"PodDisruptionBudget/gpufleet", "spec", "selector"}),
            at(objects, {"Deployment/gpufleet", "spec", "selector"}));

  for (const char* role : {"ClusterRole/gpufleet", "Role/gpufleet"}) {
    EXPECT_THAT(to_text(objects.at(role).at("rules")), Not(testing::ContainsRegex(R"(\*|"escalate"|"bind")")));
  }
  EXPECT_THAT(to_text(objects.at("ClusterRole/gpufleet")), Not(HasSubstr("secrets")));
}

TEST(Chart, OptionalObjectsAppearOnRequest) {
  const auto plain = render({});
  const auto full = render({"monitoring.serviceMonitor.enabled=true,monitoring.serviceMonitor.labels.release=p",
                            "monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true",
                            "rolloutPolicy.enabled=true,rolloutPolicy.spec.stages[0].nodes=4"});
  EXPECT_EQ(full.size(), plain.size() + 4);
  const auto& monitor = full.at("ServiceMonitor/gpufleet");
  const auto& service = full.at("Service/gpufleet");
  EXPECT_EQ(at(monitor, {"metadata", "labels", "release"}), "p");
  EXPECT_EQ(at(monitor, {"spec", "endpoints"}).at(0).at("port"), at(service, {"spec", "ports"}).at(0).at("name"));
  for (const auto& label : at(monitor, {"spec", "selector", "matchLabels"}).items()) {
    EXPECT_EQ(at(service, {"metadata", "labels", label.key()}), label.value());
  }
  EXPECT_EQ(at(full, {"PrometheusRule/gpufleet", "spec"}),
            kube::read_documents(std::string(folder) + "/files/alerts.yaml").value().at(0).value);
  EXPECT_EQ(Json::parse(text_at(full, {"ConfigMap/gpufleet-dashboard", "data", "gpufleet.json"})).at("uid"),
            "gpufleet");
  EXPECT_EQ(at(full, {"RolloutPolicy/default", "spec", "stages"}).at(0).at("nodes"), 4);
}

TEST(Operands, AreOffByDefaultAndTheNotesWarnOfTheirValues) {
  const std::string values = R"(
    toolkit: {version: 1.17}
    devicePlugin: {config: {create: true, name: sharing, data: {a: b}}}
    gpuCluster: {deployCR: true}
    nfd: {nodefeaturerules: true})";
  const Json objects = render({}, values);
  EXPECT_EQ(objects, render({}));
  EXPECT_FALSE(objects.contains("ClusterRole/gpufleet-operands"));
  EXPECT_THAT(variables_of(objects), Not(testing::Contains(HasSubstr("OPERANDS"))));
  EXPECT_THAT(notes(values), testing::ContainsRegex("WARNING: operands.enabled .*: devicePlugin, gpuCluster, toolkit"));
  EXPECT_THAT(notes("{}"), Not(HasSubstr("WARNING")));
}

TEST(Operands, ByDefaultRunNvidiasImagesAndNeverTheControllers) {
  const Json objects = render({with_operands, "controller.image.tag=9.9.9"});
  const Json& spec = at(objects, {"ClusterPolicy/cluster-policy", "spec"});
  std::vector<std::string> on;
  for (const auto& section : spec.items()) {
    if (flag_at(section.value(), {"enabled"})) on.push_back(section.key());
  }
  EXPECT_THAT(on, testing::UnorderedElementsAre("driver", "toolkit", "cdi", "devicePlugin", "gfd", "dcgmExporter",
                                                "migManager", "vfioManager", "vgpuDeviceManager", "sandboxDevicePlugin",
                                                "kataSandboxDevicePlugin", "ccManager"));
  EXPECT_EQ(at(spec, {"dcgm", "enabled"}), false);  // absent, it would be on
  EXPECT_EQ(spec.at("validator"),
            yaml("{repository: nvcr.io/nvidia, image: gpu-operator, version: v26.7.0, imagePullPolicy: IfNotPresent}"));
  EXPECT_EQ(spec.at("operator"), yaml("{runtimeClass: nvidia}"));
  EXPECT_FALSE(spec.at("daemonsets").contains("labels"));
  EXPECT_THAT(variables_of(objects), testing::IsSupersetOf({"GPUFLEET_OPERANDS=manage",
                                                            "VALIDATOR_IMAGE=nvcr.io/nvidia/gpu-operator:v26.7.0"}));
  for (const char* role : {"ClusterRole/gpufleet-operands", "Role/gpufleet-operands"})
    EXPECT_THAT(to_text(objects.at(role).at("rules")), Not(testing::ContainsRegex(R"(\*|"escalate"|"bind"|secrets)")));
}

TEST(Operands, TakeAValuesFileWrittenForTheGpuOperator) {
  const std::string values = lab::read_file("tests/deploy/operand-values.yaml");
  const Json objects = render({}, values);
  const Json& spec = at(objects, {"ClusterPolicy/cluster-policy", "spec"});
  EXPECT_EQ(spec.at("toolkit"), yaml(R"({enabled: false, repository: nvcr.io/nvidia/k8s, image: container-toolkit,
      version: "20260101", installDir: /usr/local/nvidia, env: [{name: TEXT, value: 'a: "b" {{ c }}'}]})"));
  EXPECT_EQ(at(spec, {"validator", "version"}), "v26.7.0");
  EXPECT_EQ(at(spec, {"validator", "driver"}), yaml("{env: [{name: EMPTY, value: ''}]}"));
  EXPECT_EQ(at(spec, {"devicePlugin", "config"}), yaml("{name: sharing, default: enabled}"));
  EXPECT_EQ(at(spec, {"migManager", "config"}), yaml("{name: layouts, default: ''}"));
  EXPECT_EQ(at(spec, {"dcgmExporter", "config"}), yaml("{name: counters}"));
  EXPECT_EQ(at(spec, {"dcgmExporter", "serviceMonitor"}),
            yaml("{enabled: true, interval: 1m, honorLabels: false, additionalLabels: {enabled: 'yes', empty: ''}}"));
  EXPECT_FALSE(spec.at("dcgmExporter").contains("service"));
  EXPECT_EQ(at(spec, {"daemonsets", "rollingUpdate", "maxUnavailable"}), "3");
  EXPECT_EQ(at(spec, {"daemonsets", "labels"}), yaml("{team: ml}"));

  EXPECT_EQ(at(objects, {"ConfigMap/sharing", "data"}), (Json{{"enabled", "version: v1"}, {"last", "version: v1\n"}}));
  EXPECT_EQ(at(objects, {"ConfigMap/layouts", "data", "config.yaml"}), "version: v1");
  EXPECT_EQ(at(objects, {"ConfigMap/counters", "data", "dcgm-metrics.csv"}), "DCGM_FI_DEV_GPU_TEMP, gauge, Heat\n");
  EXPECT_EQ(at(objects, {"ConfigMap/sharing", "metadata", "annotations", "helm.sh/resource-policy"}), "keep");
  EXPECT_EQ(at(objects, {"NodeFeatureRule/nvidia-kernel-modules", "spec", "rules"}).size(), 3U);
  EXPECT_THAT(variables_of(objects), testing::Contains("GFD_IMAGE=registry.example/gfd:v1"));
  EXPECT_THAT(notes(values), testing::EndsWith("no effect on gpufleet:\n\n  kataManager\n  operator.upgradeCRD\n"
                                               "  devicePlugin.mps\n  nfd.enabled\n  toolkit.tolerations\n"));
}

TEST(Operands, AGpuClusterTakesThePlaceOfTheClusterPolicy) {
  const Json objects = render({with_operands, with_gpu_cluster, driver_mode, "keepDrivers=false"}, R"(
    draDriver: {featureGates: {A: false}, computeDomains: {enabled: false}}
    daemonsets: {labels: {team: ml}}
    hostPaths: {kubeletRootDir: /kubelet})");
  EXPECT_FALSE(objects.contains("ClusterPolicy/cluster-policy"));
  const Json& cluster = objects.at("GPUCluster/gpu-cluster");
  EXPECT_EQ(at(cluster, {"metadata", "annotations", "helm.sh/resource-policy"}), "keep");
  EXPECT_EQ(cluster.at("spec").size(), 5U);
  EXPECT_EQ(at(cluster, {"spec", "draDriver"}), yaml(R"({repository: nvcr.io/nvidia, image: dra-driver-nvidia-gpu,
      version: v0.5.0, imagePullPolicy: IfNotPresent, featureGates: {A: false}, computeDomains: {enabled: false}})"));
  EXPECT_EQ(at(cluster, {"spec", "daemonsets", "labels", "team"}), "ml");
  EXPECT_EQ(at(cluster, {"spec", "hostPaths"}),
            yaml("{driverInstallDir: /run/nvidia/driver, kubeletRootDir: /kubelet}"));
}

TEST(Operands, OfExistingResourcesAreManagedButNotDescribed) {
  const std::string values = lab::read_file("tests/deploy/operand-values.yaml") + "useExistingResources: true\n";
  const Json objects = render({}, values);
  EXPECT_THAT(variables_of(objects), testing::Contains("GPUFLEET_OPERANDS=manage"));
  for (const char* absent : {"ClusterPolicy/cluster-policy", "ConfigMap/sharing"})
    EXPECT_FALSE(objects.contains(absent)) << absent;
  EXPECT_THAT(notes(values), HasSubstr("are ignored:\ndcgmExporter, devicePlugin, migManager, toolkit."));
}

TEST(Operands, TheGpuOperatorsValuesConfigureTheControllersMonitor) {
  const Json monitor = render({with_operands, "monitoring.serviceMonitor.enabled=true"}, R"(
    operator: {metrics: {serviceMonitor: {interval: 5s, honorLabels: true, additionalLabels: {release: p}}}})")
                           .at("ServiceMonitor/gpufleet");
  EXPECT_EQ(at(monitor, {"metadata", "labels", "release"}), "p");
  EXPECT_EQ(at(monitor, {"spec", "endpoints"}).at(0), yaml("{port: metrics, interval: 5s, honorLabels: true}"));
}

TEST(Operands, AWrongValueIsRefusedByName) {
  for (const auto& [values, cause] : StringMap{
           {"toolkit: true", "toolkit"},
           {"gfd: {enabled: maybe}", "enabled"},
           {"dcgm: {version: 4.10}", "version"},
           {"deviceplugin: {}", "did you mean \"devicePlugin\""},
           {"devicePlugin: {config: sharing}", "devicePlugin.config must be a map"},
           {"devicePlugin: {config: {create: true, name: a}}", "needs devicePlugin.config.data"},
           {"devicePlugin: {config: {create: true, name: a, data: {a: {version: v1}}}}", "want string"},
           {"migManager: {config: {create: true, data: {a: b}}}", "needs migManager.config.name"},
           {"{migManager: &same {config: {create: true, name: a, data: {a: b}}}, devicePlugin: *same}",
            "another section"},
           {"cdi: {enabled: false, nriPluginEnabled: true}", "needs cdi.enabled"},
           {"gpuCluster: {deployCR: true}", "clusterPolicy.deployCR=false"},
           {"{gpuCluster: {deployCR: true}, clusterPolicy: {deployCR: false}}", "nvidiaDriverCRD.enabled=true"}}) {
    const auto outcome = helm_template({with_operands}, values);
    EXPECT_NE(outcome.exit_code, 0) << values;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST(Operands, NodeFeatureDiscoverysWorkersReachANodeThatIsStarting) {
  const Json values = yaml(lab::read_file(std::string(folder) + "/files/nfd-values.yaml"));
  std::vector<std::string> tolerated;
  for (const Json& each : at(values, {"worker", "tolerations"})) tolerated.push_back(text_at(each, {"key"}));
  EXPECT_THAT(tolerated, testing::IsSupersetOf({"nvidia.com/gpu", "gpufleet.io/not-ready"}));
}

TEST(Chart, PassesHelmsStrictLint) {
  const auto outcome = lab::run({"helm", "lint", "--strict", folder, "--set", driver_mode, "--set", with_operands});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
}

TEST(Chart, ThePlainManifestIsInStepWithIt) {
  EXPECT_EQ(lab::run({"scripts/manifest.sh"}).out, lab::read_file("deploy/gpufleet.yaml")) << "run `make manifest`";
}

TEST(Chart, HasTheProgramsVersion) {
  const auto chart = kube::read_documents(std::string(folder) + "/Chart.yaml").value().at(0).value;
  EXPECT_THAT(lab::read_file("CMakeLists.txt"), HasSubstr("gpufleet VERSION " + text_at(chart, {"appVersion"}) + " "));
  EXPECT_THAT(lab::read_file("Dockerfile"), HasSubstr("image.version=" + text_at(chart, {"appVersion"}) + " "));
}

TEST(Chart, EveryAlertHasASectionInTheRunbook) {
  const auto runbook = lab::read_file("docs/runbook.md");
  const auto alerts = kube::read_documents(std::string(folder) + "/files/alerts.yaml").value().at(0).value;
  for (const auto& rule : alerts.at("groups").at(0).at("rules")) {
    EXPECT_TRUE(runbook.find("## " + text_at(rule, {"alert"}) + "\n") != std::string::npos) << rule.at("alert");
  }
}

}  // namespace
}  // namespace gpufleet::chart
