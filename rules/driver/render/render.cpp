#include "rules/driver/render/render.hpp"

#include "rules/driver/render/pool.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace rendering {
namespace {

Result<Pool> resolve_pool(const DriverSpec& spec, const Platform& key, const RenderContext& context) {
  Pool pool{&spec, key, context.operator_namespace, account_name(spec, key)};
  auto images = resolve_images(spec, key, context);
  if (!images) return failure(images.error());
  pool.images = std::move(*images);
  auto openshift = resolve_openshift(spec, key, context);
  if (!openshift) return failure(openshift.error());
  pool.openshift = std::move(*openshift);
  auto extras = resolve_extras(pool, context);
  if (!extras) return failure(extras.error());
  pool.extras = std::move(*extras);
  return pool;
}

Json pod_labels(const Pool& pool, const std::string& app) {
  const DriverSpec& spec = *pool.spec;
  Json labels = spec.labels;
  labels["app"] = app;
  if (!spec.policy_vgpu_manager()) {
    labels[label::component] = spec.vgpu_host_manager() ? "nvidia-vgpu-host-manager" : "nvidia-driver";
    labels["nvidia.com/precompiled"] = spec.precompiled ? "true" : "false";
  }
  if (!spec.from_policy()) {
    labels["nvidia.com/node.os-version"] = valid_label_value(pool.key.os_tag());
    if (spec.precompiled)
      labels["nvidia.com/precompiled.kernel-version"] = valid_label_value(kernel_in_name(pool.key.kernel));
  }
  if (pool.openshift.dtk) labels["openshift.driver-toolkit"] = "true";
  if (pool.openshift.dtk_image_missing()) labels["openshift.driver-toolkit.rhcos-image-missing"] = "true";
  return labels;
}

/// Keeps a new driver pod off a node until the old one has gone.
Json one_driver_a_node(const DriverSpec& spec) {
  Json rivals{{"key", label::component}, {"operator", "In"}, {"values", Json::array({"nvidia-driver"})}};
  if (!spec.from_policy()) rivals["values"].push_back("nvidia-vgpu-manager");
  Json term{{"topologyKey", "kubernetes.io/hostname"}};
  term["labelSelector"]["matchExpressions"].push_back(rivals);
  Json affinity;
  affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].push_back(term);
  return affinity;
}

Json pull_secrets(const DriverSpec& spec) {
  std::vector<const Program*> programs{&spec.driver, &spec.manager};
  if (spec.from_policy()) std::swap(programs[0], programs[1]);
  if (spec.gds) programs.push_back(&*spec.gds);
  if (spec.gdrcopy) programs.push_back(&*spec.gdrcopy);
  Json secrets;
  std::set<std::string> seen;
  for (const Program* program : programs) {
    for (const std::string& name : program->pull_secrets) {
      if (seen.insert(name).second) secrets.push_back({{"name", name}});
    }
  }
  return secrets;
}

/// An NVIDIADriver often names the default toleration too. The spec keeps both, because its fingerprint must not
/// change.
Json distinct_tolerations(const DriverSpec& spec) {
  Json distinct = Json::array();
  std::set<std::string> seen;
  for (const Json& toleration : spec.tolerations) {
    if (seen.insert(to_text(toleration)).second) distinct.push_back(toleration);
  }
  return distinct;
}

Json pod_spec(const Pool& pool, const std::string& app) {
  const DriverSpec& spec = *pool.spec;
  Json pod{{"serviceAccountName", pool.account},
           {"priorityClassName", spec.priority_class},
           {"tolerations", distinct_tolerations(spec)},
           {"hostPID", true},
           {"volumes", pod_volumes(pool)}};
  const Containers all = make_containers(pool, pod["volumes"]);
  pod["initContainers"].push_back(all.manager);
  for (const Json* container : {&all.main, &all.peermem, &all.gds, &all.gdrcopy, &all.dtk}) {
    if (!container->is_null()) pod["containers"].push_back(*container);
  }

  pod["nodeSelector"] = {{deploy_label(spec), "true"}, {label::pool, app}};
  if (!spec.from_policy())
    pod["nodeSelector"].update({{label::owner, spec.owner_name}, {label::upstream_owner, spec.owner_name}});
  if (spec.policy_vgpu_manager()) {
    pod["hostIPC"] = true;
  } else {
    pod["affinity"] = one_driver_a_node(spec);
  }
  if (spec.policy_vgpu_manager() || spec.vgpu_host_manager()) pod["terminationGracePeriodSeconds"] = 120;
  if (spec.host_network) pod.update({{"hostNetwork", true}, {"dnsPolicy", "ClusterFirstWithHostNet"}});
  if (!spec.security_context.empty()) pod["securityContext"] = spec.security_context;
  if (Json secrets = pull_secrets(spec); !secrets.empty()) pod["imagePullSecrets"] = std::move(secrets);
  return pod;
}

Json pod_template(const Pool& pool, const std::string& app) {
  Json pod{{"spec", pod_spec(pool, app)}};
  pod["metadata"] = {{"labels", pod_labels(pool, app)}, {"annotations", pool.spec->annotations}};
  pod["metadata"]["annotations"].emplace("kubectl.kubernetes.io/default-container",
                                         pod["spec"]["containers"][0]["name"]);
  return pod;
}

Json daemon_set_metadata(const Pool& pool, const std::string& name) {
  Json metadata{{"name", name},
                {"namespace", pool.namespace_name},
                {"labels", pod_labels(pool, pool_label(name))},
                {"annotations", pool.spec->annotations},
                {"ownerReferences", owner_references(*pool.spec)}};
  metadata["labels"][label::managed_by] = "gpufleet";
  if (pool.openshift.dtk) metadata["labels"]["openshift.driver-toolkit.rhcos"] = pool.key.rhcos;
  metadata["annotations"].emplace("openshift.io/scc", pool.account);
  metadata["annotations"][annotation::platform] = pool.key.text();
  for (const auto& [variable, image] : pool.spec->images_from_environment)
    metadata["annotations"][image_annotation(variable)] = image;
  return metadata;
}

}  // namespace
}  // namespace rendering

Result<Rendered> render(const DriverSpec& spec, const Platform& key, const std::string& name,
                        const RenderContext& context) {
  const auto pool = rendering::resolve_pool(spec, key, context);
  if (!pool) return failure(pool.error());
  Json daemon_set{{"apiVersion", "apps/v1"}, {"kind", "DaemonSet"}};
  daemon_set["metadata"] = rendering::daemon_set_metadata(*pool, name);
  daemon_set["spec"]["selector"]["matchLabels"]["app"] = pool_label(name);
  daemon_set["spec"]["updateStrategy"]["type"] = "OnDelete";
  daemon_set["spec"]["template"] = rendering::pod_template(*pool, pool_label(name));
  Rendered rendered{std::move(daemon_set), rendering::managed_objects(*pool),
                    InputsHash(rendering::inputs_fingerprint(*pool, pool->openshift.version))};
  for (const std::string& version : rendering::earlier_openshift_versions(context))
    rendered.inputs_before_openshift_updates.emplace(rendering::inputs_fingerprint(*pool, version));
  return rendered;
}

}  // namespace gpufleet::rules
