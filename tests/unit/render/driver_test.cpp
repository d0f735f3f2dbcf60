#include "rules/model/names.hpp"
#include "tests/unit/render/samples.hpp"

namespace gpufleet::rules::samples {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Optional;
using testing::StartsWith;

TEST(Share, IsANumberOrAPercentageThatRoundsUp) {
  EXPECT_EQ(Share::parse(3), (Share{3, false}));
  EXPECT_EQ(Share::parse("25%")->of(9), 3);
  EXPECT_EQ(Share::parse("0%")->of(9), 0);
  for (const Json& bad : yaml("[abc, '5', '%', '-1%', '1.5%', '5 %', '99999999999999999999%', -1, 2.5, true, [1]]"))
    EXPECT_FALSE(Share::parse(bad)) << bad;
}

TEST(ReadDriver, UpgradesAreOnByDefaultOnlyForAnNvidiaDriver) {
  EXPECT_EQ(read(plain_driver()).policy, UpgradePolicy{.auto_upgrade = true});
  EXPECT_EQ(read(plain_policy()).policy, UpgradePolicy{});
}

TEST(ReadDriver, ReadsEveryFieldOfTheUpgradePolicy) {
  const auto policy = read(plain_driver(R"({upgradePolicy: {autoUpgrade: false, maxParallelUpgrades: 0,
      maxUnavailable: 7, waitForCompletion: {podSelector: job, timeoutSeconds: 9},
      podDeletion: {force: true, timeoutSeconds: 0},
      drain: {enable: true, deleteEmptyDir: true, podSelector: a=b}}})"))
                          .policy;
  EXPECT_EQ(policy, (UpgradePolicy{false,
                                   0,
                                   {7, false},
                                   *Selector::parse("job"),
                                   9s,
                                   {true, false, 0s},
                                   true,
                                   {false, true, 300s},
                                   *Selector::parse("a=b")}));
}

TEST(ReadDriver, SandboxWorkloadsTurnTheClusterPolicysUpgradesOff) {
  Json policy = plain_policy("{driver: {upgradePolicy: {autoUpgrade: true}}}");
  EXPECT_TRUE(read(policy).policy->auto_upgrade);
  policy["spec"]["sandboxWorkloads"]["enabled"] = true;
  EXPECT_FALSE(read(policy).policy->auto_upgrade);
  EXPECT_THAT(read(policy).warnings, ElementsAre(Field(&Error::cause, HasSubstr("sandboxWorkloads"))));
}

TEST(ReadDriver, AMistakeSpoilsOnlyItsOwnPart) {
  const Driver budget = read(plain_driver("{upgradePolicy: {maxUnavailable: abc}}"));
  ASSERT_FALSE(budget.policy);
  EXPECT_EQ(budget.policy.error().field, "spec.upgradePolicy.maxUnavailable");
  EXPECT_THAT(budget.policy.error().cause, StartsWith("\"abc\""));
  EXPECT_TRUE(budget.spec);

  const Driver selector = read(plain_driver("{nodeSelector: {pool: 'a b'}}"));
  EXPECT_THAT(selector.selector_problem, Optional(Field(&Error::field, "spec.nodeSelector.pool")));
  EXPECT_TRUE(selector.spec && selector.policy);

  const Driver pod = read(plain_driver("{env: 3, nodeSelector: {pool: a}}"));
  EXPECT_TRUE(!pod.spec && pod.policy && !pod.selector_problem);
  EXPECT_EQ(pod.node_selector, (StringMap{{"pool", "a"}}));
}

TEST(ReadDriver, RefusesReservedSelectorKeysAndLongNames) {
  for (const char* key : {label::owner, label::upstream_owner, label::pool}) {
    Json driver = plain_driver();
    driver["spec"]["nodeSelector"][key] = "x";
    EXPECT_THAT(read(driver).selector_problem, Optional(Field(&Error::cause, HasSubstr(key))));
  }
  Json driver = plain_driver();
  driver["metadata"]["name"] = std::string(63, 'a');
  EXPECT_EQ(read(driver).selector_problem, std::nullopt);
  driver["metadata"]["name"] = std::string(64, 'a');
  EXPECT_THAT(read(driver).selector_problem, Optional(Field(&Error::field, "metadata.name")));
}

TEST(ReadDriver, OnlyADefaultByLabelMayHaveASelector) {
  EXPECT_THAT(read(plain_driver("{default: true, nodeSelector: {a: b}}")).selector_problem,
              Optional(Field(&Error::cause, HasSubstr("spec.default"))));
  Json driver = plain_driver("{nodeSelector: {a: b}}");
  EXPECT_FALSE(read(driver).is_default);
  driver["metadata"]["labels"][label::default_driver] = "true";
  EXPECT_TRUE(read(driver).is_default);
  EXPECT_EQ(read(driver).selector_problem, std::nullopt);
}

TEST(ReadDriver, TheClusterPolicyDecidesTheMode) {
  const auto settings = [](const char* changes) { return read_cluster_settings(*object_of(plain_policy(changes))); };
  EXPECT_EQ(settings("{}"), (ClusterSettings{Mode::cluster_policy, ""}));
  EXPECT_EQ(settings("{driver: {useNvidiaDriverCRD: true}}").mode, Mode::nvidia_driver);
  EXPECT_EQ(settings("{driver: {useNvidiaDriverCRD: true, enabled: false}}").mode, Mode::disabled);
  EXPECT_EQ(settings("{sandboxWorkloads: {defaultWorkload: vm-vgpu}}").default_workload, "container");
  EXPECT_EQ(
      settings("{hostPaths: {rootFS: /r}, sandboxWorkloads: {enabled: true, mode: kata, defaultWorkload: vm-vgpu}}"),
      (ClusterSettings{Mode::cluster_policy, "/r", true, true, "vm-vgpu"}));
}

TEST(ReadDriver, AnErrorStartsWithItsField) {
  const StringMap cases{
      {"{version: 580}", "spec.version: must be a string (in quotes), not 580"},
      {"{env: [{name: A}, {value: b}]}", "spec.env[1].name: is required"},
      {"{env: [{name: 'A=b'}]}", "spec.env[0].name: "},
      {"{manager: {env: [{name: DRIVER_CONFIG_DIGEST}]}}", "spec.manager.env[0].name: "},
      {"{args: [a, null]}", "spec.args[1]: "},
      {"{driverType: 'gpu|vgpu'}", "spec.driverType: must be one of"},
      {"{imagePullPolicy: always}", "spec.imagePullPolicy: "},
      {"{resources: {limits: {memory: 8GB}}}", "spec.resources.limits.memory: "},
      {"{startupProbe: {periodSeconds: -1}}", "spec.startupProbe.periodSeconds: "},
      {"{labels: {team: 'a b'}}", "spec.labels.team: "},
      {"{annotations: {gpufleet.io/inputs: x}}", "spec.annotations.gpufleet.io/inputs: "},
      {"{version: null}", "spec.version: is required"},
      {"{version: 'a b'}", "spec.version: "},
      {"{version: 'sha256:12'}", "spec.version: "},
      {"{repository: 'https://nvcr.io'}", "spec.repository: "},
      {"{image: Driver}", "spec.image: "},
      {"{gdrcopy: {enabled: true}}", "spec.gdrcopy.image: is required"},
      {"{usePrecompiled: true, gdrcopy: {enabled: true}}", "spec.gdrcopy.enabled: "},
      {"{usePrecompiled: true, version: 'sha256:" + std::string(64, 'a') + "'}", "spec.version: "},
      {"{gds: {enabled: true, repository: r, image: i, version: 2.17.5}}", "spec.kernelModuleType: "},
  };
  for (const auto& [changes, error] : cases) EXPECT_THAT(refusal(plain_driver(changes)), StartsWith(error)) << changes;
  EXPECT_EQ(refusal(plain_driver("{gds: {enabled: true, repository: r, image: i, version: 2.16.1}}")), "");
  EXPECT_THAT(refusal(plain_policy("{driver: {rdma: true}}")), StartsWith("spec.driver.rdma: must be a mapping"));
}

TEST(ReadDriver, ListsUnknownFieldsButNotThoseOfOtherOperands) {
  EXPECT_THAT(read(plain_driver("{verison: x, upgradePolicy: {drain: {enabled: true}}}")).unknown_fields,
              ElementsAre(error_at("spec.upgradePolicy.drain.enabled", "unknown field"),
                          error_at("spec.verison", "unknown field")));
  EXPECT_THAT(read(plain_policy("{toolkit: {anything: 1}, driver: {repoConfig: {name: x}}}")).unknown_fields,
              ElementsAre(error_at("spec.driver.repoConfig.name", "unknown field")));
}

TEST(ReadDriver, NoValueOfAnyTypeInAnyPlaceThrows) {
  const Json strangers = yaml("[null, true, -1, 1.5, text, [], [[]], [null], {}, {name: {}}]");
  int refused = 0;
  for (const Json& sample : {full_driver(), full_policy()}) {
    const Json leaves = sample.flatten();
    std::set<std::string> places;
    for (const auto& leaf : leaves.items()) {
      for (Json::json_pointer place(leaf.key()); !place.empty(); place.pop_back()) places.insert(place.to_string());
    }
    for (const std::string& place : places) {
      for (const Json& stranger : strangers) {
        Json changed = sample;
        changed[Json::json_pointer(place)] = stranger;
        const std::string error = refusal(changed);
        if (error.empty()) continue;
        EXPECT_THAT(error, StartsWith("spec")) << place << " = " << stranger;
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace gpufleet::rules::samples
