// These fingerprints are stored on DaemonSets, and a different value restarts every driver. So no key here may be
// renamed: "toolkit" in them means the Driver Toolkit. Empty values are left out, so that a later release can add keys.

#include "base/fingerprint.hpp"
#include "rules/driver/render/pool.hpp"

namespace gpufleet::rules {
namespace rendering {
namespace {

Json without_empty_members(const Json& object) {
  Json kept = Json::object();
  for (const auto& member : object.items()) {
    const Json& value = member.value();
    if (!value.empty() && value != false && value != "") kept[member.key()] = value;
  }
  return kept;
}

Json described(const std::optional<Program>& program) {
  if (!program) return nullptr;
  return without_empty_members({{"repository", program->repository},
                                {"image", program->image},
                                {"version", program->version},
                                {"pullPolicy", program->pull_policy},
                                {"pullSecrets", program->pull_secrets},
                                {"args", program->args},
                                {"env", program->env}});
}

/// An empty probe differs from none.
std::string described_probe(const Json& timings) {
  return timings.is_null() ? "" : to_text(timings);
}

}  // namespace

std::string inputs_fingerprint(const Pool& pool, const std::string& openshift_version) {
  const OpenShift& openshift = pool.openshift;
  Json files;
  bool subscribed = false;
  for (const Extra& extra : pool.extras) {
    subscribed = subscribed || extra.purpose == Extra::Purpose::subscription;
    for (const Json& item : at(extra.volume, {"configMap", "items"}))
      files.push_back(text_at(extra.volume, {"configMap", "name"}) + "/" + text_at(item, {"key"}));
  }
  return fingerprint(to_text(without_empty_members({{"spec", spec_fingerprint(*pool.spec)},
                                                    {"platform", pool.key.text()},
                                                    {"files", files},
                                                    {"subscribed", subscribed},
                                                    {"openshift", openshift_version},
                                                    {"toolkit", openshift.dtk},
                                                    {"toolkitImage", openshift.dtk_image},
                                                    {"httpProxy", openshift.http_proxy},
                                                    {"httpsProxy", openshift.https_proxy},
                                                    {"noProxy", openshift.no_proxy},
                                                    {"trustedCA", openshift.trusted_ca}})));
}

}  // namespace rendering

std::string spec_fingerprint(const DriverSpec& spec) {
  using rendering::described;
  using rendering::described_probe;
  const bool default_root = spec.from_policy() && spec.host_root == "/";  // the same pods as with none
  return fingerprint(to_text(rendering::without_empty_members({
      {"type", spec.policy_vgpu_manager() ? "vgpuManager" : spec.type},
      {"precompiled", spec.precompiled},
      {"kernelModuleType", spec.kernel_module_type},
      {"driver", described(spec.driver)},
      {"manager", described(spec.manager)},
      {"gds", described(spec.gds)},
      {"gdrcopy", described(spec.gdrcopy)},
      {"rdma", spec.rdma},
      {"hostMofed", spec.host_mofed},
      {"repoConfig", spec.repo_config.name},
      {"certConfig", spec.cert_config.name},
      {"moduleConfig", spec.module_config.name},
      {"topologyConfig", spec.topology_config.name},
      {"licensingConfig", spec.licensing_config.name},
      {"licensingSecret", spec.licensing_secret.name},
      {"licensingToken", spec.licensing_token},
      {"secretEnv", spec.secret_env.name},
      {"startupProbe", described_probe(spec.startup_probe)},
      {"livenessProbe", described_probe(spec.liveness_probe)},
      {"readinessProbe", described_probe(spec.readiness_probe)},
      {"resources", spec.resources},
      {"toolkitResources", spec.policy_vgpu_manager() ? spec.dtk_resources : Json()},
      {"toolkitGds", spec.policy_vgpu_manager() && spec.dtk_gds},
      {"toolkitGdrcopy", spec.policy_vgpu_manager() && spec.dtk_gdrcopy},
      {"labels", spec.labels},
      {"annotations", spec.annotations},
      {"tolerations", spec.tolerations},
      {"priorityClass", spec.priority_class},
      {"securityContext", spec.security_context},
      {"hostNetwork", spec.host_network},
      {"hostRoot", default_root ? "" : spec.host_root},
      {"withoutToolkit", !spec.wants_dtk},
  })));
}

}  // namespace gpufleet::rules
