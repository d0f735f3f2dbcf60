#include "rules/driver/pod_security.hpp"
#include "rules/model/names.hpp"
#include "tests/unit/render/samples.hpp"

namespace gpufleet::rules::samples {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;
using testing::StartsWith;

std::string pool_name(const Json& body, const Platform& node, const RenderContext& context = cluster()) {
  return text_at(rendered(body, node, context).daemon_set, {"metadata", "name"});
}

Json support_of(const Rendered& pool, const std::string& kind, const std::string& name = "") {
  for (const auto& entry : pool.managed_objects) {
    if (entry.second["kind"] == kind && (name.empty() || entry.second["metadata"]["name"] == name)) return entry.second;
  }
  return nullptr;
}

// These numbers are what the GPU Operator v26.7.0 puts in its pods for the same objects.
TEST(Digest, EqualsUpstreams) {
  EXPECT_EQ(digest_of(rendered(full_policy(), sles())), "471155234");
  EXPECT_EQ(digest_of(rendered(full_driver(), sles())), "3321768441");
  EXPECT_EQ(digest_of(rendered(full_policy(), rhcos(), openshift_cluster())), "1291442468");
  EXPECT_EQ(digest_of(rendered(full_policy(), rhcos("418.94.1-0"), openshift_cluster())), "3277368858");
  EXPECT_EQ(digest_of(rendered(full_driver(), rhcos(), openshift_cluster())), "3960524547");
  EXPECT_EQ(digest_of(rendered(full_driver(), rhcos("418.94.1-0"), openshift_cluster())), "2875521315");
}

TEST(Digest, IgnoresCosmeticChangesAndReachesTheDriverContainer) {
  const Rendered before = rendered(full_driver());
  const Rendered after = rendered(full_driver(R"({labels: {a: b}, annotations: {a: b}, priorityClassName: high,
      tolerations: [{operator: Exists}], resources: {limits: {cpu: 2}}, imagePullSecrets: [absent]})"));
  EXPECT_EQ(digest_of(after), digest_of(before));
  EXPECT_NE(after.inputs, before.inputs);
  EXPECT_EQ(variable_of(container_of(after), digest_variable), digest_of(after));
}

// A release that changed these would restart every driver.
TEST(Fingerprints, NeverChange) {
  EXPECT_EQ(spec_fingerprint(**read(full_driver()).spec), "8e1000379dfac127");
  EXPECT_EQ(spec_fingerprint(**read(full_policy()).spec), "c335a5ad8a381196");
  EXPECT_EQ(rendered(full_driver(), rhcos(), openshift_cluster()).inputs, "e69318edd4c8b577");
  EXPECT_EQ(rendered(plain_policy(), rhel()).inputs, "ba18738e9f5f51a5");
}

TEST(Fingerprints, LeaveOutWhatDoesNotReachThePodsAndTheDefaultManagerImage) {
  RenderContext newer = cluster();
  newer.manager_image = "registry.example/manager:v2";
  const Rendered after = rendered(plain_driver(R"({nodeSelector: {a: b}, upgradePolicy: {autoUpgrade: false},
      gds: {enabled: false, version: '1'}, driverType: gpu, kernelModuleType: auto, env: []})"),
                                  ubuntu(), newer);
  EXPECT_EQ(after.inputs, rendered(plain_driver()).inputs);
  EXPECT_EQ(container_of(after, "k8s-driver-manager")["image"], newer.manager_image);
  newer.manager_image.clear();
  EXPECT_THAT(refusal(plain_driver(), ubuntu(), newer), HasSubstr("DRIVER_MANAGER_IMAGE"));
}

TEST(Pools, HaveUpstreamsNames) {
  EXPECT_EQ(pool_name(plain_driver(), ubuntu()), "nvidia-gpu-driver-ubuntu22.04-67cc6dbb79");
  EXPECT_EQ(pool_name(plain_driver("{driverType: vgpu}"), rhel()), "nvidia-vgpu-driver-rhel9-67cc6dbb79");
  EXPECT_EQ(pool_name(plain_driver(), {std::string(60, 'x'), "1"}).size(), 63U);
  EXPECT_EQ(pool_name(plain_policy(), rhel()), "nvidia-driver-daemonset-rhel9");
  EXPECT_EQ(first_pool_name(**read(plain_policy()).spec, {"rhel", "9"}), "nvidia-driver-daemonset");
  EXPECT_EQ(first_pool_name(**read(plain_driver()).spec, {"rhel", "9"}), "");
  EXPECT_EQ(pool_name(plain_policy("{driver: {usePrecompiled: true}}"), rhel()),
            "nvidia-driver-daemonset-5.14.0-427.13.1.el9.4-rhel9.4");
  EXPECT_EQ(pool_name(plain_policy(), rhcos(), openshift_cluster()), "nvidia-driver-daemonset-417.94.202412180008-0");
}

TEST(Pools, OfDifferentKeysNeverShareANameOrALabel) {
  const std::string kernel = "5.14.0-427.13.1.a-rather-long-local-build.el9_4.";
  for (const Json& body : {plain_driver("{usePrecompiled: true}"), plain_policy("{driver: {usePrecompiled: true}}")}) {
    std::set<std::string> labels;
    for (const char* architecture : {"x86_64", "aarch64", "aarch64_64k"}) {
      const std::string value = pool_label(pool_name(body, {"rhel", "9.4", kernel + architecture}));
      EXPECT_TRUE(check_label_value(value)) << value;
      labels.insert(value);
    }
    EXPECT_EQ(labels.size(), 3U);
  }
}

TEST(Pools, KeepOnlyWhatMattersOfANodeAndNameAMissingLabel) {
  const auto plain = *read(plain_driver()).spec;
  const auto precompiled = *read(plain_driver("{usePrecompiled: true}")).spec;
  EXPECT_EQ(pool_key(*plain, rhel(), cluster()), (Platform{"rhel", "9"}));
  EXPECT_EQ(pool_key(*precompiled, rhcos(), openshift_cluster()), (Platform{"rhcos", "4.17", rhcos().kernel}));
  for (const auto& spec : {plain, precompiled}) {
    const auto key = pool_key(*spec, rhcos(), openshift_cluster());
    EXPECT_EQ(pool_key(*spec, *key, openshift_cluster()), key);
  }
  EXPECT_THAT(refusal(plain_driver(), {"ubuntu"}), HasSubstr(label::os_version));
  EXPECT_THAT(refusal(plain_driver("{usePrecompiled: true}"), {"ubuntu", "22.04"}), HasSubstr(label::kernel));
  EXPECT_THAT(refusal(plain_driver(), rhcos(""), openshift_cluster()), HasSubstr(label::rhcos_version));
}

TEST(Render, ImagesEndInTheSystemUnlessPinned) {
  const auto image = [](const std::string& changes) { return container_of(rendered(plain_driver(changes)))["image"]; };
  const std::string digest = "sha256:" + std::string(64, 'e');
  EXPECT_EQ(image("{}"), "nvcr.io/nvidia/driver:580-ubuntu22.04");
  EXPECT_EQ(image("{usePrecompiled: true}"), "nvcr.io/nvidia/driver:580-5.15.0-130-generic-ubuntu22.04");
  EXPECT_EQ(image("{version: '" + digest + "'}"), "nvcr.io/nvidia/driver@" + digest);
  EXPECT_EQ(image("{repository: null, version: null, image: 'host:5000/d:1'}"), "host:5000/d:1-ubuntu22.04");
}

TEST(Render, TheUserCannotChangeWhatADaemonSetSelects) {
  const std::string labels = "{labels: {app: x, app.kubernetes.io/component: x, team: ml}";
  for (const Json& body :
       {plain_driver(labels + ", nodeSelector: {a: b}}"), plain_policy("{daemonsets: " + labels + "}}")}) {
    const Rendered pool = rendered(body);
    const Json& name = pool.daemon_set["metadata"]["name"];
    const Json& pod_labels = pool.daemon_set["spec"]["template"]["metadata"]["labels"];
    EXPECT_EQ(pod_labels["app"], name);
    EXPECT_EQ(pod_labels[label::component], "nvidia-driver");
    EXPECT_EQ(pod_labels["team"], "ml");
    EXPECT_EQ(read(body).warnings.size(), 2U);
    Json selector{{label::deploy_driver, "true"}, {label::pool, name}};
    if (body["kind"] == "NVIDIADriver") selector[label::owner] = selector[label::upstream_owner] = "training";
    EXPECT_EQ(pod_of(pool)["nodeSelector"], selector);
  }
}

TEST(Render, TheDefaultTolerationIsThereOnceThoughTheSpecNamesIt) {
  const Rendered plain = rendered(plain_driver("{}"));
  const Rendered named =
      rendered(plain_driver("{tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}"));
  EXPECT_EQ(pod_of(named)["tolerations"], pod_of(plain)["tolerations"]);
  EXPECT_NE(named.inputs, plain.inputs) << "stored DaemonSets have the fingerprint of both tolerations";
}

TEST(Render, TheModesDifferInArgumentsTolerationsAndProbeDefaults) {
  const Rendered driver =
      rendered(plain_driver("{args: [x], tolerations: [{key: k}], startupProbe: {periodSeconds: 2}}"));
  const Rendered policy = rendered(
      plain_policy("{driver: {args: [x], startupProbe: {periodSeconds: 2}}, daemonsets: {tolerations: [{key: k}]}}"));
  EXPECT_EQ(container_of(driver)["args"], yaml("[init, x]"));
  EXPECT_EQ(container_of(policy)["args"], yaml("[x]"));
  EXPECT_EQ(pod_of(driver)["tolerations"].size(), 2U);
  EXPECT_EQ(pod_of(policy)["tolerations"], yaml("[{key: k}]"));
  EXPECT_FALSE(container_of(driver)["startupProbe"].contains("failureThreshold"));
  EXPECT_EQ(container_of(policy)["startupProbe"]["failureThreshold"], 120);
}

TEST(Render, ALivenessProbeNeedsASettingAndGivesNvidiaSmiAMinute) {
  EXPECT_FALSE(container_of(rendered(plain_driver("{livenessProbe: {}}"))).contains("livenessProbe"));
  EXPECT_EQ(container_of(rendered(plain_driver("{livenessProbe: {periodSeconds: 90}}")))["livenessProbe"],
            yaml("{exec: {command: [nvidia-smi, -L]}, periodSeconds: 90, timeoutSeconds: 60}"));
}

TEST(Render, TheUsersVariablesWinAndArgumentsNeverBecomeShellCode) {
  const Rendered pool = rendered(full_driver("{gds: {args: ['$(reboot)']}}"));
  EXPECT_EQ(variable_of(container_of(pool, "k8s-driver-manager"), "ENABLE_AUTO_DRAIN"), "true");
  const Json args = container_of(pool, "nvidia-fs-ctr")["args"];
  EXPECT_THAT(args[0].get<std::string>(), Not(HasSubstr("reboot")));
  EXPECT_EQ(args.back(), "$(reboot)");
}

TEST(Mounts, AMissingConfigMapOrSecretIsNamedWithItsField) {
  const StringMap fields{{"mirrors", "spec.repoConfig.name: ConfigMap"},
                         {"authorities", "spec.certConfig.name: ConfigMap"},
                         {"options", "spec.kernelModuleConfig.name: ConfigMap"},
                         {"topology", "spec.virtualTopologyConfig.name: ConfigMap"},
                         {"tokens", "spec.secretEnv: Secret"},
                         {"licence", "spec.licensingConfig.secretName: Secret"}};
  for (const auto& [name, field] : fields) {
    RenderContext context = cluster();
    context.objects.erase({kube::config_maps, name});
    context.objects.erase({kube::secrets, name});
    EXPECT_THAT(refusal(full_driver(), ubuntu(), context), StartsWith(fmt::format("{} {:?}", field, name)));
  }
}

TEST(Mounts, FollowTheSystemAndTheKeysButNotTheValues) {
  EXPECT_THAT(mount_paths(container_of(rendered(full_driver()))),
              IsSupersetOf({"/etc/apt/sources.list.d/site.repo", "/usr/local/share/ca-certificates/root.crt",
                            "/drivers/nvidia.conf", "/drivers/gridd.conf", "/etc/nvidia/nvidia-topologyd.conf"}));
  EXPECT_THAT(mount_paths(container_of(rendered(full_driver(), rhel()))), Contains("/etc/yum.repos.d/site.repo"));
  EXPECT_THAT(refusal(full_driver(), {"flatcar", "4152"}), StartsWith("spec.repoConfig.name: is not supported"));

  RenderContext context = cluster();
  put(context, yaml("{kind: ConfigMap, metadata: {name: options}, data: {nvidia.conf: changed}}"));
  EXPECT_EQ(rendered(full_driver(), ubuntu(), context).inputs, rendered(full_driver()).inputs);
  put(context, yaml("{kind: ConfigMap, metadata: {name: options}, data: {nvidia-uvm.conf: ''}}"));
  EXPECT_NE(rendered(full_driver(), ubuntu(), context).inputs, rendered(full_driver()).inputs);
}

TEST(Mounts, AnyConfigMapGetsAValidVolumeOfItsOwn) {
  for (const std::string name : {"site.example", "var-log", "licensing-config", "shared"}) {
    RenderContext context = cluster();
    put(context, yaml("{kind: ConfigMap, metadata: {name: " + name + "}, data: {a: ''}}"));
    const Json body = full_driver(fmt::format("{{repoConfig: {{name: {0}}}, certConfig: {{name: {0}}}}}", name));
    const Json volumes = pod_of(rendered(body, ubuntu(), context))["volumes"];
    std::set<std::string> names;
    for (const Json& volume : volumes) names.insert(text_at(volume, {"name"}));
    EXPECT_EQ(names.size(), volumes.size()) << name;
    EXPECT_THAT(names, Not(Contains(HasSubstr("."))));
  }
}

TEST(Mounts, SubscriptionsAreMountedOnlyWhereTheBuildNeedsThem) {
  const auto paths = [](const Json& body, const Platform& node, const char* runtime = "containerd") {
    RenderContext context = cluster();
    context.runtime = runtime;
    return mount_paths(container_of(rendered(body, node, context)));
  };
  EXPECT_THAT(paths(plain_driver(), rhel()), Contains("/run/secrets/rhsm"));
  EXPECT_THAT(paths(plain_driver(), rhel(), "cri-o"), Not(Contains("/run/secrets/rhsm")));
  EXPECT_THAT(paths(full_driver(), rhel()), Not(Contains("/run/secrets/rhsm")));
  EXPECT_THAT(paths(full_driver(), sles()), Contains("/etc/SUSEConnect"));
  EXPECT_THAT(paths(plain_driver("{usePrecompiled: true}"), sles()), Not(Contains("/etc/SUSEConnect")));
  EXPECT_THAT(paths(plain_policy("{driver: {usePrecompiled: true}}"), sles()), Contains("/run/host/lib/modules"));
}

TEST(VgpuManager, NeedsSandboxWorkloadsAndServesItsOwnNodes) {
  Json policy = plain_policy("{vgpuManager: {enabled: true, repository: r, image: vgpu-manager, version: '580'}}");
  EXPECT_EQ(read(policy).vgpu_manager, nullptr);
  policy["spec"]["sandboxWorkloads"]["enabled"] = true;
  const auto pool = try_render(read(policy).vgpu_manager, ubuntu(), cluster());
  ASSERT_TRUE(pool) << pool.error().message();
  EXPECT_EQ(container_of(*pool, "nvidia-vgpu-manager-ctr")["image"], "r/vgpu-manager:580-ubuntu22.04");
  EXPECT_EQ(pod_of(*pool)["nodeSelector"][label::deploy_vgpu_manager], "true");
  EXPECT_EQ(pod_of(*pool)["serviceAccountName"], "nvidia-vgpu-manager");
  EXPECT_EQ(digest_of(*pool), "");
}

TEST(OpenShift, AddsTheToolkitTheProxyAndAnScc) {
  const Rendered pool = rendered(plain_driver(), rhcos(), openshift_cluster());
  EXPECT_EQ(container_of(pool, "openshift-driver-toolkit-ctr")["image"], "registry.example/toolkit:417");
  EXPECT_EQ(variable_of(container_of(pool), "OPENSHIFT_VERSION"), "4.17");
  EXPECT_EQ(variable_of(container_of(pool), "no_proxy"), ".cluster.local");
  EXPECT_EQ(support_of(pool, "SecurityContextConstraints")["users"][0],
            "system:serviceaccount:gpu-operator:nvidia-gpu-driver-training-rhcos4.17");
  const Json bundle = support_of(pool, "ConfigMap", "gpu-operator-trusted-ca");
  EXPECT_TRUE(bundle.is_object() && !bundle.contains("data")) << "OpenShift's own data would count as drift";
}

TEST(OpenShift, SaysWhyTheToolkitCannotBeUsed) {
  const auto spec = *read(plain_policy()).spec;
  RenderContext context = openshift_cluster();
  EXPECT_EQ(dtk_facts(*spec, rhcos(), cluster()), DriverToolkitFacts{});
  EXPECT_EQ(dtk_facts(*spec, rhcos(), context), (DriverToolkitFacts{true, true}));
  EXPECT_TRUE(dtk_facts(*spec, rhcos("418.94.1-0"), context).rhcos_tags_missing);
  EXPECT_TRUE(dtk_facts(*spec, rhcos(""), context).nfd_too_old);
  const Json without = plain_policy("{operator: {use_ocp_driver_toolkit: false}}");
  EXPECT_EQ(dtk_facts(**read(without).spec, rhcos(), context), DriverToolkitFacts{true});
  EXPECT_EQ(pod_of(rendered(without, rhcos(), context))["containers"].size(), 1U);
  put(context, yaml("{kind: ImageStream, metadata: {name: driver-toolkit}, spec: {tags: [{name: ''}]}}"));
  EXPECT_TRUE(dtk_facts(*spec, rhcos(), context).image_stream_broken);
  context.objects.erase({kube::image_streams, "driver-toolkit"});
  EXPECT_EQ(dtk_facts(*spec, rhcos(), context), (DriverToolkitFacts{true, true, true}));
}

TEST(Support, IsOwnedByItsDriverUnlessShared) {
  const Rendered pool = rendered(plain_driver());
  std::vector<std::string> kinds;
  for (const auto& [kind, object] : pool.managed_objects) {
    kinds.push_back(text_at(object, {"kind"}));
    EXPECT_EQ(text_at(object, {"metadata", "labels", label::support}), "true");
    if (kind == kube::config_maps) continue;
    EXPECT_EQ(text_at(object, {"metadata", "name"}), "nvidia-gpu-driver-training-ubuntu22.04");
    EXPECT_EQ(at(object, {"metadata", "ownerReferences"}), pool.daemon_set["metadata"]["ownerReferences"]);
  }
  EXPECT_THAT(kinds,
              ElementsAre("ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "ConfigMap"));
  EXPECT_EQ(support_of(pool, "ConfigMap"), support_of(rendered(full_policy(), rhel()), "ConfigMap"));
}

TEST(Pools, HaveValidNamesAndLabelsWhateverTheKernel) {
  const std::string longest = "6." + std::string(52, '1') + ".aarch64";
  for (const Json& body : {plain_driver("{usePrecompiled: true}"), plain_policy("{driver: {usePrecompiled: true}}")}) {
    for (const std::string kernel : {"5.14.0-427.37.1.el9_4.x86_64_rt", "5.14.0-427.el9_4.aarch64_64k_debug", "x86_64",
                                     "6.6.0-aarch64", "6.8.0-1_-Custom__RT", "aarch64-6.1", longest.c_str()}) {
      const auto spec = *read(body).spec;
      const Platform key = pool_key(*spec, {"Some_.OS", "9_.4", kernel}, cluster()).value();
      for (const std::string& name : {daemon_set_name(*spec, key), spare_pool_name(*spec, key)}) {
        EXPECT_THAT(name, testing::MatchesRegex("[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"));
        const Json labels = render(*spec, key, name, cluster()).value().daemon_set["metadata"]["labels"];
        for (const Json& value : labels) EXPECT_TRUE(check_label_value(value.get<std::string>())) << value;
      }
    }
  }
}

Result<Rendered> render_with(const Json& policy, const PolicyImages& images) {
  return try_render(read_cluster_policy_driver(object_of(policy), images).spec, ubuntu(), cluster());
}

Json policy_without_images(const std::string& more = "{}") {
  Json policy = plain_policy(more);
  for (const char* key : {"repository", "image", "version"}) policy["spec"]["driver"].erase(key);
  return policy;
}

TEST(PolicyImages, StandInForSectionsThatNameNone) {
  const std::string pinned = "r/gdrdrv@sha256:" + std::string(64, 'e');
  const PolicyImages images{{"DRIVER_IMAGE", "r/driver:1"},
                            {"GDS_IMAGE", "r/fs:2"},
                            {"GDRCOPY_IMAGE", pinned},
                            {"VGPU_MANAGER_IMAGE", "r/vgpu:3"}};
  const Json policy = policy_without_images(R"({gds: {enabled: true}, gdrcopy: {enabled: true},
      vgpuManager: {enabled: true}, sandboxWorkloads: {enabled: true}})");
  const Rendered pool = render_with(policy, images).value();
  EXPECT_EQ(container_of(pool)["image"], "r/driver:1-ubuntu22.04");
  EXPECT_EQ(container_of(pool, "nvidia-fs-ctr")["image"], "r/fs:2-ubuntu22.04");
  EXPECT_EQ(container_of(pool, "nvidia-gdrcopy-ctr")["image"], pinned);
  EXPECT_EQ(text_at(pool.daemon_set, {"metadata", "annotations", "gpufleet.io/DRIVER_IMAGE"}), "r/driver:1");
  const Driver driver = read_cluster_policy_driver(object_of(policy), images);
  EXPECT_EQ(driver_version(**driver.spec), "1");
  EXPECT_EQ(
      container_of(try_render(driver.vgpu_manager, ubuntu(), cluster()).value(), "nvidia-vgpu-manager-ctr")["image"],
      "r/vgpu:3-ubuntu22.04");
  EXPECT_EQ(render_with(plain_policy(), images).value().daemon_set, rendered(plain_policy()).daemon_set);
}

TEST(PolicyImages, ANewOneIsANewSpecAndABadOneIsNamed) {
  const auto spec_with = [](const char* image) {
    return spec_fingerprint(
        **read_cluster_policy_driver(object_of(policy_without_images()), {{"DRIVER_IMAGE", image}}).spec);
  };
  EXPECT_NE(spec_with("r/driver:1"), spec_with("r/driver:2"));
  EXPECT_THAT(refusal(policy_without_images()), HasSubstr("the controller has no DRIVER_IMAGE"));
  EXPECT_THAT(render_with(policy_without_images(), {{"DRIVER_IMAGE", "a b"}}).error().message(),
              HasSubstr("DRIVER_IMAGE gives \"a b-ubuntu22.04\""));
  EXPECT_FALSE(
      render_with(policy_without_images("{driver: {usePrecompiled: true}}"), {{"DRIVER_IMAGE", "r/driver:1"}}));
}

TEST(PodSecurity, OnOpenShiftOnlyTheSuggestedNamespaceIsOpened) {
  const ClusterSettings enabled = read_cluster_settings(*object_of(plain_policy("{psa: {enabled: true}}")));
  EXPECT_FALSE(wants_privileged_namespace(read_cluster_settings(*object_of(plain_policy())), cluster()));
  EXPECT_TRUE(wants_privileged_namespace(enabled, cluster()));
  RenderContext openshift = openshift_cluster();
  EXPECT_FALSE(wants_privileged_namespace(enabled, openshift));
  openshift.operator_namespace = "nvidia-gpu-operator";
  EXPECT_TRUE(wants_privileged_namespace(enabled, openshift));
}

}  // namespace
}  // namespace gpufleet::rules::samples
