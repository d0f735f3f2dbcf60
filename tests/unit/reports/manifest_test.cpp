#include "reports/manifest.hpp"

#include <gtest/gtest.h>

namespace gpufleet::reports {
namespace {

Result<ObjectPtr> apply_spec(const char* spec, const Json& live = {}) {
  const Json schema = Json::parse(R"({"properties": {"spec": {"type": "object", "required": ["version"], "properties": {
      "version": {"type": "string"},
      "type": {"type": "string", "default": "gpu", "enum": ["gpu", "vgpu"],
               "x-kubernetes-validations": [{"rule": "self == oldSelf"}]},
      "share": {"x-kubernetes-int-or-string": true},
      "count": {"type": "integer", "minimum": 0},
      "labels": {"type": "object", "additionalProperties": {"type": "string"}},
      "env": {"type": "array", "items": {"type": "object", "properties": {"name": {"type": "string"}}}}}}}})");
  return apply_manifest(rules::nvidia_drivers, {{"metadata", {{"name", "main"}}}, {"spec", Json::parse(spec)}}, live,
                        schema);
}

Json live_driver() {
  return Json::parse(R"({"metadata": {"name": "main", "uid": "u", "generation": 4, "labels": {"mine": "x"}},
      "spec": {"version": "1", "type": "gpu", "count": 2, "labels": {"a": "1", "b": "2"}}, "status": {"state": "ready"}})");
}

TEST(Manifest, DefaultsAreNoChangeAndTheLiveIdentityIsKept) {
  const ObjectPtr same =
      apply_spec(R"({"version": "1", "count": 2, "labels": {"a": "1", "b": "2"}})", live_driver()).value();
  EXPECT_EQ(same->body["spec"], live_driver()["spec"]);
  EXPECT_EQ(same->body["status"], live_driver()["status"]);
  EXPECT_EQ(same->uid, "u");
  EXPECT_EQ(same->generation, 4);
}

TEST(Manifest, ReplacesTheSpecOfAnObjectOfHelmOrOfServerSideApply) {
  for (const char* mark : {R"({"labels": {"app.kubernetes.io/managed-by": "Helm"}})",
                           R"({"managedFields": [{"operation": "Update"}, {"operation": "Apply"}]})"}) {
    Json live = live_driver();
    live["metadata"].update(Json::parse(mark));
    const ObjectPtr object = apply_spec(R"({"version": "2", "env": null})", live).value();
    EXPECT_EQ(object->body["spec"], Json::parse(R"({"version": "2", "type": "gpu"})"));
    EXPECT_EQ(object->generation, 5);
  }
}

TEST(Manifest, KeepsTheLabelsThatHelmFluxOrAPersonAddedToAnAppliedObject) {
  Json live = live_driver();
  const Json kept{{"app.kubernetes.io/managed-by", "Helm"}, {"helm.toolkit.fluxcd.io/name", "gpu"}, {"by-hand", "1"}};
  live["metadata"]["labels"].update(kept);
  live["metadata"]["managedFields"] = Json::parse(R"([
      {"manager": "helm", "operation": "Update", "fieldsV1": {"f:metadata": {"f:labels": {"f:mine": {}}}}},
      {"manager": "kubectl-label", "operation": "Update", "fieldsV1": {"f:metadata": {"f:labels": {"f:by-hand": {}}}}}])");
  EXPECT_EQ(apply_spec(R"({"version": "1"})", live).value()->body["metadata"]["labels"], kept);
}

TEST(Manifest, TheChartsClusterPolicyKeepsTheOtherOperandsSections) {
  const Json live = Json::parse(R"({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}},
      "spec": {"toolkit": {"enabled": false}, "mig": {"strategy": "mixed"}, "daemonsets": {"priorityClassName": "a"}}})");
  const Json manifest = Json::parse(R"({"kind": "ClusterPolicy", "spec": {"toolkit": {}, "daemonsets": {}},
      "metadata": {"name": "p", "labels": {"app.kubernetes.io/name": "gpufleet"}}})");
  EXPECT_EQ(apply_manifest(rules::cluster_policies, manifest, live, {}).value()->body["spec"],
            Json::parse(R"({"toolkit": {"enabled": false}, "mig": {"strategy": "mixed"}, "daemonsets": {}})"));
}

TEST(Manifest, RemovesNothingFromAnObjectThatWasMerelyCreated) {
  Json expected = live_driver()["spec"];
  expected["version"] = "2";
  EXPECT_EQ(apply_spec(R"({"version": "2"})", live_driver()).value()->body["spec"], expected);
}

TEST(Manifest, RefusesANameThatTheServerWould) {
  for (const char* name : {"Training", "a_b", "-a", "a."}) {
    const auto object = apply_manifest(rules::nvidia_drivers, {{"metadata", {{"name", name}}}}, {}, {});
    EXPECT_TRUE(!object && object.error().message().starts_with("metadata.name: must be")) << name;
  }
}

TEST(Manifest, RemovesOnlyWhatKubectlLastApplied) {
  Json live = live_driver();
  live["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
      R"({"spec": {"version": "1", "labels": {"a": "1"}}})";
  const ObjectPtr object = apply_spec(R"({"version": "2", "labels": {"c": "3"}})", live).value();
  EXPECT_EQ(object->body["spec"],
            Json::parse(R"({"version": "2", "type": "gpu", "count": 2, "labels": {"b": "2", "c": "3"}})"));
  EXPECT_EQ(object->body["metadata"]["labels"], live["metadata"]["labels"]);
}

TEST(Manifest, NamesTheFieldOfEachMistake) {
  const std::map<const char*, const char*> mistakes{
      {R"({"version": 580.1})", "spec.version: must be of type string, not number; put it in quotes"},
      {R"({"version": "1", "env": [{"nmae": "A"}]})", "spec.env[0].nmae: unknown field"},
      {R"({"version": "1", "labels": {"a": []}})", "spec.labels.a: must be of type string, not array"},
      {R"({"version": "1", "share": 1.5})", "spec.share: must be of type integer or string, not number"},
      {R"({"version": "1", "count": -1})", "spec.count: must be at least 0"},
      {R"({"version": "1", "type": "cpu"})", R"(spec.type: must be one of ["gpu","vgpu"], not "cpu")"},
      {R"({"version": "1", "type": "vgpu"})", R"(spec.type: cannot be changed from "gpu")"},
      {R"({"version": null})", "spec.version: is required"},
      {"[]", "spec: must be of type object, not array"}};
  for (const auto& [spec, message] : mistakes) {
    const auto object = apply_spec(spec, live_driver());
    EXPECT_EQ(object ? "accepted" : object.error().message(), message);
  }
}

}  // namespace
}  // namespace gpufleet::reports
