#include "kube/paths.hpp"

#include <fmt/format.h>

namespace gpufleet::kube {

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    const bool plain = (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
                       byte == '-' || byte == '.' || byte == '_' || byte == '~';
    if (plain) {
      escaped += byte;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return escaped;
}

std::string Resource::path(std::string_view namespace_name, std::string_view name) const {
  std::string text = fmt::format("/{}/{}/", api_version == "v1" ? "api" : "apis", api_version);
  if (namespaced && !namespace_name.empty()) text += fmt::format("namespaces/{}/", escape(namespace_name));
  text += plural;
  if (!name.empty()) text += "/" + escape(name);
  return text;
}

Resource resource_of(rules::Kind kind) {
  using rules::Kind;
  constexpr std::string_view rbac = "rbac.authorization.k8s.io/v1";
  switch (kind) {
    case Kind::nvidia_driver:
      return {"nvidia.com/v1alpha1", "NVIDIADriver", "nvidiadrivers"};
    case Kind::cluster_policy:
      return {"nvidia.com/v1", "ClusterPolicy", "clusterpolicies"};
    case Kind::rollout_policy:
      return {"gpufleet.io/v1alpha1", "RolloutPolicy", "rolloutpolicies"};
    case Kind::daemon_set:
      return {"apps/v1", "DaemonSet", "daemonsets", true};
    case Kind::controller_revision:
      return {"apps/v1", "ControllerRevision", "controllerrevisions", true};
    case Kind::config_map:
      return {"v1", "ConfigMap", "configmaps", true};
    case Kind::secret:
      return {"v1", "Secret", "secrets", true};
    case Kind::service_account:
      return {"v1", "ServiceAccount", "serviceaccounts", true};
    case Kind::role:
      return {rbac, "Role", "roles", true};
    case Kind::role_binding:
      return {rbac, "RoleBinding", "rolebindings", true};
    case Kind::cluster_role:
      return {rbac, "ClusterRole", "clusterroles"};
    case Kind::cluster_role_binding:
      return {rbac, "ClusterRoleBinding", "clusterrolebindings"};
    case Kind::security_context_constraints:
      return {"security.openshift.io/v1", "SecurityContextConstraints", "securitycontextconstraints"};
    case Kind::cluster_version:
      return {"config.openshift.io/v1", "ClusterVersion", "clusterversions"};
    case Kind::proxy:
      return {"config.openshift.io/v1", "Proxy", "proxies"};
    case Kind::image_stream:
      return {"image.openshift.io/v1", "ImageStream", "imagestreams", true};
  }
  return {};
}

}  // namespace gpufleet::kube
