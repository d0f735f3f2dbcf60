#include "informers/shared_labels.hpp"
#include "tests/unit/informers/fixture.hpp"

namespace gpufleet::informers {
namespace {

Json body_of(const kube::Resource& kind, const char* more) {
  return decode_object(kind, served("a", 1, more).dump()).value()->body;
}

rules::PodPtr pod_with(const char* more, const char* labels = R"({"app.kubernetes.io/component": "nvidia-driver"})") {
  Json pod = served("a", 1, more);
  pod["metadata"]["labels"].merge_patch(Json::parse(labels));
  return decode_pod(pod.dump()).value();
}

TEST(Decode, ANodeKeepsOnlyWhatIsUsed) {
  const auto node = decode_node(served("a", 7, R"({
      "metadata": {"labels": {"feature.node.kubernetes.io/x": "1", "zone": "b"},
                   "annotations": {"gpufleet.io/retry": "1", "nvidia.com/gpu-driver-upgrade-requested": "true", "b": "c"}},
      "spec": {"unschedulable": true},
      "status": {"conditions": [{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "False"}],
                 "nodeInfo": {"containerRuntimeVersion": "cri-o://1.30"}}})")
                                    .dump());
  ASSERT_TRUE(node) << node.error().message();
  const rules::Node expected{
      .name = "a",
      .uid = "uid-a",
      .version = 7,
      .labels = {{"feature.node.kubernetes.io/x", "1"}, {"zone", "b"}},
      .annotations = {{"gpufleet.io/retry", "1"}, {"nvidia.com/gpu-driver-upgrade-requested", "true"}},
      .unschedulable = true,
      .ready = true,
      .runtime = "cri-o"};
  EXPECT_TRUE(**node == expected);
  EXPECT_EQ((*node)->version, 7U);
}

TEST(Decode, AUsersConfigMapIsKeptAsAFingerprintOfItsValues) {
  const Json first = body_of(kube::config_maps, R"({"data": {"a": "one", "b": "two"}})");
  EXPECT_EQ(first.dump().find("one"), std::string::npos);
  EXPECT_EQ(first, body_of(kube::config_maps, R"({"data": {"b": "two", "a": "one"}})"));
  EXPECT_NE(first, body_of(kube::config_maps, R"({"data": {"a": "two", "b": "one"}})"));
}

TEST(Decode, AnOperandPodThatHasNotStartedKeepsTheVersionThatGuardsItsDeletion) {
  constexpr const char* toolkit = R"({"app": "nvidia-container-toolkit-daemonset"})";
  EXPECT_EQ(pod_with(R"({"status": {"phase": "Pending"}})", toolkit)->unready_version, 1U);
  EXPECT_EQ(pod_with(R"({"status": {"phase": "Running"}})", toolkit)->unready_version, 0U);
}

TEST(Decode, OfTheOperandsOnlyValidatorsAndThoseThatCanBeRolledAreKept) {
  EXPECT_EQ(pod_with("{}", R"({"app": "nvidia-container-toolkit-daemonset-crio"})")->role, rules::Pod::Role::operand);
  EXPECT_EQ(pod_with("{}", R"({"name": "nvidia-vfio-manager"})")->role, rules::Pod::Role::operand);
  EXPECT_EQ(pod_with("{}", R"({"app": "nvidia-dcgm-exporter"})"), nullptr);
}

TEST(Decode, AHugeAnnotationIsCutBetweenCharacters) {
  Json node = served("a", 1);
  node["metadata"]["annotations"]["gpufleet.io/reason"] = std::string(4095, 'x') + "é" + std::string(1 << 20, 'y');
  EXPECT_EQ(decode_node(node.dump()).value()->annotations.get("gpufleet.io/reason"), std::string(4095, 'x'));
}

TEST(Decode, NodesShareTheirFeatureLabelsForAsLongAsOneLives) {
  const auto node = [](const std::string& name, const char* model) {
    Json object = served(name, 1);
    object["metadata"]["labels"] = {{"feature.node.kubernetes.io/model", model}, {"host", name}};
    return decode_node(object.dump()).value();
  };
  const auto model = [](const rules::NodePtr& of) { return of->labels.get("feature.node.kubernetes.io/model"); };
  const auto before = shared_label_sets();
  {
    const std::vector nodes{node("a", "x"), node("b", "x"), node("c", "y")};
    EXPECT_TRUE(model(nodes[0]).data() == model(nodes[1]).data());
    EXPECT_EQ(model(nodes[2]), "y");
    EXPECT_EQ(shared_label_sets(), before + 2);
  }
  EXPECT_EQ(shared_label_sets(), before);
}

TEST(Decode, NodesShareTheirGpuLabelsAndAnnotationsOnlyWhereTheyAgree) {
  const auto node = [](const std::string& name, const std::string& model, const std::string& pool) {
    const Json labels = {{"feature.node.kubernetes.io/model", model}, {"gpufleet.io/pool", pool}, {"host", name}};
    const Json annotations = {{"gpufleet.io/platform", pool}, {"gpufleet.io/upgrade", name}};
    return *decode_node(to_text({{"metadata", {{"name", name}, {"labels", labels}, {"annotations", annotations}}}}));
  };
  const auto before = shared_label_sets();
  {
    const std::vector nodes{node("a", "x", "p"), node("b", "x", "p"), node("c", "y", "p"), node("d", "x", "q")};
    EXPECT_TRUE(nodes[0]->labels.get("gpufleet.io/pool").data() == nodes[1]->labels.get("gpufleet.io/pool").data());
    EXPECT_TRUE(nodes[0]->annotations.get("gpufleet.io/platform").data() ==
                nodes[2]->annotations.get("gpufleet.io/platform").data());
    EXPECT_EQ(nodes[2]->labels,
              rules::Labels({{"feature.node.kubernetes.io/model", "y"}, {"gpufleet.io/pool", "p"}, {"host", "c"}}));
    EXPECT_EQ(nodes[3]->annotations, rules::Labels({{"gpufleet.io/platform", "q"}, {"gpufleet.io/upgrade", "d"}}));
  }
  EXPECT_EQ(shared_label_sets(), before);
}

TEST(Decode, LabelsThatComeUnsortedAreReadAllTheSame) {
  const auto first = share_labels({{"b", "2"}, {"a", "1"}});
  const auto second = share_labels({{"b", "2"}, {"a", "1"}});
  EXPECT_EQ(*first, (rules::Labels{{"a", "1"}, {"b", "2"}}));
  EXPECT_EQ(*second, *first);
}

TEST(Decode, WhatCannotBeReadIsRefusedWithItsCause) {
  EXPECT_THAT(decode_node("").error().message(), testing::HasSubstr("empty"));
  EXPECT_THAT(decode_node("{").error().message(), testing::HasSubstr("not JSON"));
  EXPECT_THAT(decode_node("[]").error().message(), testing::HasSubstr("metadata.name"));
  EXPECT_THAT(decode_node(R"({"metadata": {"name": "a", "labels": {"b": 1}}})").error().message(),
              testing::HasSubstr("labels"));
  EXPECT_THAT(decode_node(std::string(20'000, '[') + std::string(20'000, ']')).error().message(),
              testing::HasSubstr("too deep"));
}

TEST(Decode, AnyNumberOrNestingThatTheServerAcceptsLeavesACustomResourceReadable) {
  const std::string deep = std::string(9'000, '[') + std::string(9'000, ']');
  for (const auto& odd : {deep, std::string("20000000000000000000"), "[20000000000000000000," + deep + "]"}) {
    const auto object = decode_object(rules::cluster_policies,
                                      R"({"metadata": {"name": "a"}, "spec": {"odd": )" + odd + R"(, "used": 1}})");
    ASSERT_TRUE(object) << object.error().message();
    EXPECT_EQ(number_at((*object)->body, {"spec", "used"}), 1);
  }
}

TEST(Decode, AnObjectLosesWhatChangesForNoReason) {
  EXPECT_EQ(body_of(kube::daemon_sets, R"({
      "metadata": {"managedFields": [{}], "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}},
      "spec": {"a": [1, 2.5, true, "x"]}, "status": {"observedGeneration": 3, "numberReady": 9}})"),
            Json::parse(R"({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "a", "uid": "uid-a"},
                            "spec": {"a": [1, 2.5, true, "x"]}, "status": {"observedGeneration": 3}})"));
}

TEST(Decode, NothingOfASecretOrOfOthersConfigMapValuesIsKept) {
  EXPECT_EQ(body_of(kube::secrets, R"({"metadata": {"annotations": {"a": "b"}}, "data": {"key": "c2VjcmV0"}})"),
            Json::parse(R"({"metadata": {"name": "a"}})"));
  EXPECT_EQ(body_of(kube::config_maps, R"({"data": {"key": "value"}})")["data"], Json({{"key", ""}}));
  EXPECT_EQ(body_of(kube::config_maps,
                    R"({"metadata": {"labels": {"gpufleet.io/support": "true"}}, "data": {"key": "value"}})")["data"],
            Json({{"key", "value"}}));
}

TEST(Decode, ADriverPodSaysWhatItRunsAndWhyItDoesNot) {
  const auto pod = pod_with(R"({
      "metadata": {"labels": {"app": "ds", "controller-revision-hash": "abc", "pod-template-generation": "4"},
                   "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "ds", "uid": "u", "controller": true}]},
      "spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
                 {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}]}}},
               "containers": [{"image": "driver:1", "env": [{"name": "DRIVER_CONFIG_DIGEST", "value": "2"}]}, {"image": "b"}],
               "initContainers": [{"env": [{"name": "DRIVER_CONFIG_DIGEST"}]},
                                  {"env": [{"name": "DRIVER_CONFIG_DIGEST", "value": "1"}]}]},
      "status": {"phase": "Pending",
                 "initContainerStatuses": [{"ready": true, "restartCount": 9},
                                           {"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}],
                 "containerStatuses": [{"state": {"waiting": {"reason": "PodInitializing"}}}]}})");
  const rules::Pod expected{.name = "a",
                            .uid = "uid-a",
                            .node = "n",
                            .daemon_set = "ds",
                            .daemon_set_uid = "u",
                            .app = "ds",
                            .revision_hash = "abc",
                            .template_generation = 4,
                            .digest = "1",
                            .image = "driver:1",
                            .restarts = 3,
                            .trouble = "CrashLoopBackOff",
                            .unready_version = 1};
  EXPECT_TRUE(*pod == expected);
}

TEST(Decode, PodsAreToldApartByTheirLabels) {
  EXPECT_EQ(pod_with("{}", R"({"app": "other"})"), nullptr);
  EXPECT_EQ(pod_with("{}", R"({"app": "nvidia-operator-validator"})")->role, rules::Pod::Role::validator);
  for (const char* labels : {R"({"app.kubernetes.io/component": "nvidia-vgpu-host-manager"})",
                             R"({"app": "nvidia-vgpu-manager-daemonset"})"}) {
    const auto pod = pod_with("{}", labels);
    EXPECT_TRUE(pod->role == rules::Pod::Role::driver && pod->vgpu_manager && !pod->keeps_modules) << labels;
  }
}

TEST(Decode, PrecompiledAndForcedDriversDoNotKeepTheirModules) {
  EXPECT_FALSE(pod_with(R"({"metadata": {"labels": {"nvidia.com/precompiled": "true"}}})")->keeps_modules);
  EXPECT_FALSE(pod_with(R"({"spec": {"initContainers": [{"env": [{"name": "FORCE_REINSTALL", "value": "1"}]}]}})")
                   ->keeps_modules);
  EXPECT_TRUE(pod_with(R"({"spec": {"initContainers": [{"env": [{"name": "FORCE_REINSTALL", "value": "false"}]}]}})")
                  ->keeps_modules);
}

TEST(Decode, AWorkloadHasWhatTheDrainFiltersNeed) {
  const auto workload = decode_workload(served("a", 1, R"({
      "metadata": {"namespace": "team", "deletionTimestamp": "2030-01-01T00:00:00Z", "labels": {"kind": "training"},
                   "annotations": {"kubernetes.io/config.mirror": ""},
                   "ownerReferences": [{"apiVersion": "apps.kruise.io/v1", "kind": "DaemonSet", "name": "d", "controller": true}]},
      "spec": {"nodeName": "n", "volumes": [{"emptyDir": {}}],
               "initContainers": [{"resources": {"requests": {"nvidia.com/mig-1g.5gb": "1"}}}],
               "resourceClaims": [{"resourceClaimName": "named"}, {"resourceClaimTemplateName": "template"}]},
      "status": {"phase": "Failed", "resourceClaimStatuses": [{"resourceClaimName": "made"}],
                 "extendedResourceClaimStatus": {"resourceClaimName": "extended"}}})")
                                            .dump());
  const rules::Workload expected{.name = "a",
                                 .namespace_name = "team",
                                 .uid = "uid-a",
                                 .node = "n",
                                 .labels = {{"kind", "training"}},
                                 .controller_kind = "DaemonSet.apps.kruise.io/v1",
                                 .references = rules::Workload::References{{"named", "made", "extended"}, "d"},
                                 .phase = rules::Phase::finished,
                                 .deleting = true,
                                 .uses_gpu = true,
                                 .uses_nvidia_device = true,
                                 .mirror = true,
                                 .empty_dir = true};
  EXPECT_TRUE(workload == expected);
}

TEST(Decode, ADaemonSetsPodSaysWhichLabelsItNeedsAndAVirtualMachineThatItHasADevice) {
  const auto workload = decode_workload(served("a", 1, R"({
      "metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "controller": true}]},
      "spec": {"nodeSelector": {"nvidia.com/gpu.deploy.client": "true"},
               "containers": [{"resources": {"limits": {"nvidia.com/NVIDIA_A10-12Q": "1"}}}]}})")
                                            .dump());
  EXPECT_THAT(workload->references->selected_keys, testing::ElementsAre("nvidia.com/gpu.deploy.client"));
  EXPECT_TRUE(workload->uses_nvidia_device);
  EXPECT_FALSE(workload->uses_gpu);
}

TEST(Decode, ANodeKeepsTheTaintsThatCanKeepADriverPodOff) {
  const auto node = decode_node(served("a", 1, R"({
      "metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"},
      "spec": {"taints": [{"key": "repair", "effect": "NoSchedule"},
                          {"key": "dedicated", "value": "ml", "effect": "NoExecute"},
                          {"key": "soft", "effect": "PreferNoSchedule"},
                          {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"},
                          {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]}})")
                                    .dump());
  EXPECT_EQ((*node)->taints, (std::vector<rules::Taint>{{"repair", "", false}, {"dedicated", "ml", true}}));
  EXPECT_TRUE((*node)->deleting);
}

TEST(Decode, ANodeKeepsGpuReadyAndWhereItsStartUpTaintStands) {
  const auto node = decode_node(served("a", 1, R"({
      "spec": {"taints": [{"key": "soft", "effect": "PreferNoSchedule"},
                          {"key": "gpufleet.io/not-ready", "effect": "PreferNoSchedule"}]},
      "status": {"conditions": [{"type": "GPUReady", "status": "False", "reason": "DriverNotReady", "message": "m"},
                                {"type": "Ready", "status": "True"}]}})")
                                    .dump());
  EXPECT_EQ((*node)->startup_taint, 1);
  EXPECT_EQ((*node)->gpu_ready, (rules::GpuReady{rules::GpuReady::Reason::driver_not_ready, "m"}));
  EXPECT_TRUE((*node)->ready);
  EXPECT_EQ(pod_with("{}", R"({"app": "nvidia-sandbox-validator"})")->role, rules::Pod::Role::sandbox_validator);
}

TEST(Decode, ADriverPodKeepsItsSchedulingGates) {
  EXPECT_THAT(pod_with(R"({"spec": {"schedulingGates": [{"name": "a"}, {"name": "b"}]}})")->scheduling_gates,
              testing::ElementsAre("a", "b"));
}

TEST(Decode, TheOutdatedTaintIsNeitherAnObstacleNorASignal) {
  const auto node =
      decode_node(served("a", 1, R"({"spec": {"taints": [{"key": "gpufleet.io/outdated", "effect": "NoSchedule"},
      {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}})")
                      .dump())
          .value();
  EXPECT_EQ(node->outdated_taint, rules::OutdatedTaint::no_schedule);
  EXPECT_TRUE(node->taints.empty() && node->other_signals.empty());
  EXPECT_EQ(Json::parse(node->other_taints)["key"], "node.kubernetes.io/unschedulable");
}

TEST(Decode, APullingPodHasItsImagesOnceTheKubeletHasTriedToStartEach) {
  const auto with_state = [](const std::string& state) {
    const std::string body = R"({"spec": {"containers": [{}, {}]}, "status": {"containerStatuses": [
        {"state": {"running": {}}}, {"image": "driver:2", "state": )" +
                             state + "}]}}";
    return pod_with(body.c_str(), R"({"gpufleet.io/pull": "hash"})");
  };
  EXPECT_TRUE(with_state(R"({"terminated": {"reason": "StartError"}})")->has_images);
  EXPECT_TRUE(with_state(R"({"waiting": {"reason": "CreateContainerConfigError"}})")->has_images);
  EXPECT_FALSE(with_state(R"({"terminated": {"reason": "ContainerStatusUnknown"}})")->has_images);
  EXPECT_EQ(with_state(R"({"waiting": {"reason": "ContainerCreating"}})")->trouble, "");
  EXPECT_EQ(with_state(R"({"waiting": {"reason": "ErrImagePull"}})")->trouble,
            "driver:2 cannot be pulled (ImagePullBackOff)");
}

}  // namespace
}  // namespace gpufleet::informers
