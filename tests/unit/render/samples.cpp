#include "tests/unit/render/samples.hpp"

#include "kube/model/resource.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules::samples {
namespace {

template <class T>
T or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message());
  return std::move(*result);
}

Json with_changes(Json object, const std::string& changes) {
  object["spec"].merge_patch(yaml(changes));
  return object;
}

void put_file(RenderContext& context, const std::string& name) {
  for (const auto& document : or_throw(kube::read_documents("tests/unit/render/samples/" + name)))
    put(context, document.value);
}

}  // namespace

Json yaml(const std::string& text) {
  return or_throw(kube::parse_documents("value: " + text, "test")).at(0).value.at("value");
}

Json load(const std::string& file) {
  return or_throw(kube::read_documents(file)).at(0).value;
}

Json full_driver(const std::string& changes) {
  static const Json sample = load("tests/unit/render/samples/driver.yaml");
  return with_changes(sample, changes);
}

Json full_policy(const std::string& changes) {
  static const Json sample = load("tests/unit/render/samples/policy.yaml");
  return with_changes(sample, changes);
}

Json plain_driver(const std::string& changes) {
  Json driver = full_driver();
  driver["spec"] = yaml("{repository: nvcr.io/nvidia, image: driver, version: '580'}");
  return with_changes(driver, changes);
}

Json plain_policy(const std::string& changes) {
  Json policy = full_policy();
  policy["spec"] = {{"driver", plain_driver()["spec"]}};
  return with_changes(policy, changes);
}

ObjectPtr object_of(const Json& body) {
  Object object;
  object.name = text_at(body, {"metadata", "name"});
  object.uid = text_at(body, {"metadata", "uid"});
  for (const kube::Resource& kind : {rules::cluster_policies, kube::config_maps, kube::secrets, kube::cluster_versions,
                                     kube::proxies, kube::image_streams}) {
    if (kind.kind == text_at(body, {"kind"})) object.kind = kind;
  }
  object.body = body;
  return std::make_shared<const Object>(std::move(object));
}

Driver read(const Json& body) {
  const ObjectPtr object = object_of(body);
  return object->kind == rules::cluster_policies ? read_cluster_policy_driver(object) : read_nvidia_driver(object, {});
}

void put(RenderContext& context, const Json& body) {
  const ObjectPtr object = object_of(body);
  context.objects[{object->kind, object->name}] = object;
}

RenderContext cluster() {
  static const RenderContext shared = [] {
    RenderContext context{"gpu-operator", "registry.example/manager:v1", "containerd"};
    put_file(context, "references.yaml");
    return context;
  }();
  return shared;
}

RenderContext openshift_cluster() {
  RenderContext context = cluster();
  put_file(context, "openshift.yaml");
  return context;
}

Result<Rendered> try_render(const Result<std::shared_ptr<const DriverSpec>>& spec, const Platform& node,
                            const RenderContext& context) {
  if (!spec) return failure(spec.error());
  if (!*spec) return failure("there is no such spec");
  const auto key = pool_key(**spec, node, context);
  if (!key) return failure(key.error());
  return render(**spec, *key, daemon_set_name(**spec, *key), context);
}

Rendered rendered(const Json& body, const Platform& node, const RenderContext& context) {
  return or_throw(try_render(read(body).spec, node, context));
}

std::string refusal(const Json& body, const Platform& node, const RenderContext& context) {
  const auto result = try_render(read(body).spec, node, context);
  return result ? "" : result.error().message();
}

Json pod_of(const Rendered& pool) {
  return at(pool.daemon_set, {"spec", "template", "spec"});
}

Json named(const Json& list, const std::string& name) {
  for (const Json& item : list) {
    if (text_at(item, {"name"}) == name) return item;
  }
  return nullptr;
}

Json container_of(const Rendered& pool, const std::string& name) {
  return named(pod_of(pool)[name == "k8s-driver-manager" ? "initContainers" : "containers"], name);
}

std::string variable_of(const Json& container, const std::string& name) {
  return text_at(named(at(container, {"env"}), name), {"value"});
}

std::string digest_of(const Rendered& pool) {
  return variable_of(container_of(pool, "k8s-driver-manager"), digest_variable);
}

std::vector<std::string> mount_paths(const Json& container) {
  std::vector<std::string> paths;
  for (const Json& mount : at(container, {"volumeMounts"})) paths.push_back(text_at(mount, {"mountPath"}));
  return paths;
}

}  // namespace gpufleet::rules::samples
