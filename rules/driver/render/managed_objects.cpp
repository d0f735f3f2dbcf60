// The objects that driver pods need beside their DaemonSet, written as the API server stores them.

#include <fmt/format.h>

#include "rules/driver/render/pool.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules::rendering {
namespace {

constexpr const char* rbac_group = "rbac.authorization.k8s.io";
constexpr const char* rbac_version = "rbac.authorization.k8s.io/v1";

constexpr const char* startup_probe_script = R"(#!/bin/sh
# Succeeds once the driver works, and then tells NVIDIA's validator so.
folder=/run/nvidia/validations

not_yet() {
  echo "driver not ready: $1"
  exit 1
}

mkdir -p "$folder" || not_yet "cannot create $folder"
test -f /sys/module/nvidia/refcnt || not_yet "the nvidia module is not loaded"
if test -f "$folder/.driver-daemons-status"; then
  daemons=$(cat "$folder/.driver-daemons-status")
  test "$daemons" = Ready || not_yet "its daemons report '$daemons'"
fi
nvidia-smi || not_yet "nvidia-smi fails"

# The rename keeps a reader from seeing half of the file.
printf '%s: %s\n' \
  GDRCOPY_ENABLED "${GDRCOPY_ENABLED:-false}" \
  GDS_ENABLED "${GDS_ENABLED:-false}" \
  GPU_DIRECT_RDMA_ENABLED "${GPU_DIRECT_RDMA_ENABLED:-false}" >"$folder/.driver-ctr-ready.new" &&
  mv "$folder/.driver-ctr-ready.new" "$folder/.driver-ctr-ready"
)";

Json support_object(const char* api_version, const char* kind, const std::string& name,
                    const std::string& namespace_name) {
  Json object{{"apiVersion", api_version}, {"kind", kind}};
  object["metadata"] = {{"name", name}, {"labels", {{label::support, "true"}}}};
  if (!namespace_name.empty()) object["metadata"]["namespace"] = namespace_name;
  return object;
}

/// An object that is named after the pool's ServiceAccount, and is garbage-collected with the driver.
Json account_object(const Pool& pool, const char* api_version, const char* kind, bool namespaced) {
  Json object = support_object(api_version, kind, pool.account, namespaced ? pool.namespace_name : "");
  object["metadata"]["ownerReferences"] = owner_references(*pool.spec);
  return object;
}

Json rbac_rule(const char* group, const char* resource, const std::vector<std::string>& verbs) {
  return {{"apiGroups", Json::array({group})}, {"resources", Json::array({resource})}, {"verbs", verbs}};
}

Json privileged_role(const Pool& pool) {
  Json role = account_object(pool, rbac_version, "Role", true);
  role["rules"].push_back(rbac_rule("security.openshift.io", "securitycontextconstraints", {"use"}));
  role["rules"][0]["resourceNames"] = Json::array({"privileged"});
  return role;
}

/// What the driver manager needs to pause the other operands and clear the GPUs of its node.
Json manager_role(const Pool& pool) {
  Json role = account_object(pool, rbac_version, "ClusterRole", false);
  role["rules"] = Json::array({
      rbac_rule("config.openshift.io", "clusterversions", {"get", "list"}),
      rbac_rule("", "nodes", {"get", "list", "patch", "update", "watch"}),
      rbac_rule("", "pods", {"get", "list", "watch"}),
      rbac_rule("", "pods/eviction", {"create"}),
      rbac_rule("resource.k8s.io", "resourceclaims", {"get", "list"}),
      rbac_rule("apps", "daemonsets", {"get"}),
  });
  return role;
}

Json role_binding(const Pool& pool, bool namespaced) {
  Json binding = account_object(pool, rbac_version, namespaced ? "RoleBinding" : "ClusterRoleBinding", namespaced);
  binding["roleRef"] = {
      {"apiGroup", rbac_group}, {"kind", namespaced ? "Role" : "ClusterRole"}, {"name", pool.account}};
  binding["subjects"].push_back(
      {{"kind", "ServiceAccount"}, {"name", pool.account}, {"namespace", pool.namespace_name}});
  return binding;
}

Json security_constraints(const Pool& pool) {
  Json constraints = account_object(pool, "security.openshift.io/v1", "SecurityContextConstraints", false);
  for (const char* allowed :
       {"allowHostDirVolumePlugin", "allowHostPID", "allowPrivilegeEscalation", "allowPrivilegedContainer"})
    constraints[allowed] = true;
  for (const char* strategy : {"fsGroup", "runAsUser", "seLinuxContext", "supplementalGroups"})
    constraints[strategy]["type"] = "RunAsAny";
  for (const char* list : {"allowedCapabilities", "allowedUnsafeSysctls", "seccompProfiles", "volumes"})
    constraints[list] = Json::array({"*"});
  constraints["allowHostIPC"] = pool.spec->policy_vgpu_manager();
  constraints["allowHostNetwork"] = pool.spec->host_network;
  constraints["allowHostPorts"] = false;
  constraints["readOnlyRootFilesystem"] = false;
  constraints["users"].push_back(fmt::format("system:serviceaccount:{}:{}", pool.namespace_name, pool.account));
  return constraints;
}

// All drivers share the two ConfigMaps, so none owns them.

Json probe_script(const Pool& pool) {
  Json map = support_object("v1", "ConfigMap", probe_config_map, pool.namespace_name);
  map["data"][probe_script_key] = startup_probe_script;
  return map;
}

/// An empty ConfigMap, into which OpenShift injects the cluster's trusted CAs.
Json trusted_ca_bundle(const Pool& pool) {
  Json map = support_object("v1", "ConfigMap", trusted_ca_config_map, pool.namespace_name);
  map["metadata"]["labels"]["config.openshift.io/inject-trusted-cabundle"] = "true";
  return map;
}

}  // namespace

Json owner_references(const DriverSpec& spec) {
  const Json owner{{"apiVersion", spec.from_policy() ? "nvidia.com/v1" : "nvidia.com/v1alpha1"},
                   {"kind", spec.from_policy() ? "ClusterPolicy" : "NVIDIADriver"},
                   {"name", spec.owner_name},
                   {"uid", spec.owner_uid},
                   {"controller", true}};
  return Json::array({owner});
}

Manifests managed_objects(const Pool& pool) {
  Manifests objects;
  objects.emplace_back(kube::service_accounts, account_object(pool, "v1", "ServiceAccount", true));
  objects.emplace_back(kube::roles, privileged_role(pool));
  objects.emplace_back(kube::cluster_roles, manager_role(pool));
  objects.emplace_back(kube::role_bindings, role_binding(pool, true));
  objects.emplace_back(kube::cluster_role_bindings, role_binding(pool, false));
  if (!pool.spec->policy_vgpu_manager()) objects.emplace_back(kube::config_maps, probe_script(pool));
  if (pool.openshift.mounts_trusted_ca()) objects.emplace_back(kube::config_maps, trusted_ca_bundle(pool));
  if (!pool.openshift.version.empty())
    objects.emplace_back(kube::security_context_constraints, security_constraints(pool));
  return objects;
}

}  // namespace gpufleet::rules::rendering
