#include <charconv>

#include "rules/driver/render/pool.hpp"

namespace gpufleet::rules {
namespace rendering {
namespace {

const Json& cluster_version(const RenderContext& context) {
  return find_object(context, kube::cluster_versions, "version");
}

const Json& dtk_image_stream(const RenderContext& context) {
  return find_object(context, kube::image_streams, "driver-toolkit");
}

/// The image for an RHCOS version, or for any version if that is empty.
std::string dtk_image(const RenderContext& context, const std::string& rhcos) {
  for (const Json& tag : at(dtk_image_stream(context), {"spec", "tags"})) {
    const std::string name = text_at(tag, {"name"});
    if (name.empty() || name == "latest" || !(rhcos.empty() || name == rhcos)) continue;
    if (std::string image = text_at(tag, {"from", "name"}); !image.empty()) return image;
  }
  return "";
}

std::string minor_version_of(const Json& update) {
  const std::string version = text_at(update, {"version"});
  return version.substr(0, version.find('.', version.find('.') + 1));
}

/// Major and minor of the newest update that has completed.
std::string completed_version(const RenderContext& context) {
  for (const Json& update : at(cluster_version(context), {"status", "history"})) {
    if (text_at(update, {"state"}) == "Completed") return minor_version_of(update);
  }
  return "";
}

}  // namespace

const Json& find_object(const RenderContext& context, const kube::Resource& kind, const std::string& name) {
  static const Json none;
  const auto found = context.objects.find({kind, name});
  return found == context.objects.end() ? none : found->second->body;
}

bool pools_by_rhcos(const DriverSpec& spec, const RenderContext& context) {
  return spec.wants_dtk && !cluster_version(context).is_null() &&
         (!spec.from_policy() || !dtk_image_stream(context).is_null());
}

std::set<std::string> earlier_openshift_versions(const RenderContext& context) {
  std::set<std::string> versions;
  for (const Json& update : at(cluster_version(context), {"status", "history"}))
    versions.insert(minor_version_of(update));
  // OpenShift prunes its history.
  const std::string present = completed_version(context);
  const std::string major = present.substr(0, present.find('.') + 1);
  std::uint8_t minor = 0;
  std::from_chars(present.data() + major.size(), present.data() + present.size(), minor);
  for (int earlier = 0; earlier < minor; ++earlier) versions.insert(major + std::to_string(earlier));
  versions.erase(present);
  versions.erase("");
  return versions;
}

Result<OpenShift> resolve_openshift(const DriverSpec& spec, const Platform& key, const RenderContext& context) {
  OpenShift openshift;
  if (cluster_version(context).is_null()) return openshift;
  openshift.version = completed_version(context);
  if (openshift.version.empty()) return failure("OpenShift's ClusterVersion \"version\" lists no completed update yet");

  openshift.dtk = !key.rhcos.empty() && (spec.from_policy() || !dtk_image(context, "").empty());
  if (openshift.dtk) openshift.dtk_image = dtk_image(context, key.rhcos);
  if (spec.precompiled || spec.policy_vgpu_manager()) return openshift;

  const Json& proxy = at(find_object(context, kube::proxies, "cluster"), {"spec"});
  openshift.http_proxy = text_at(proxy, {"httpProxy"});
  openshift.https_proxy = text_at(proxy, {"httpsProxy"});
  openshift.no_proxy = text_at(proxy, {"noProxy"});
  openshift.trusted_ca = text_at(proxy, {"trustedCA", "name"});
  openshift.proxy_in_pod = spec.from_policy() || openshift.dtk;
  return openshift;
}

}  // namespace rendering

DriverToolkitFacts dtk_facts(const DriverSpec& spec, const Platform& node_or_key, const RenderContext& context) {
  DriverToolkitFacts facts;
  facts.openshift = !rendering::cluster_version(context).is_null();
  facts.wanted = facts.openshift && spec.wants_dtk;
  if (!facts.wanted) return facts;
  facts.image_stream_missing = rendering::dtk_image_stream(context).is_null();
  // Without the image stream, a ClusterPolicy's pool keys hold no RHCOS version, so its absence says nothing of NFD.
  facts.nfd_too_old = node_or_key.rhcos.empty() && rendering::pools_by_rhcos(spec, context);
  facts.rhcos_tags_missing = !facts.image_stream_missing && !node_or_key.rhcos.empty() &&
                             rendering::dtk_image(context, node_or_key.rhcos).empty();
  const Json& tags = at(rendering::dtk_image_stream(context), {"spec", "tags"});
  facts.image_stream_broken =
      std::any_of(tags.begin(), tags.end(), [](const Json& tag) { return text_at(tag, {"name"}).empty(); });
  return facts;
}

}  // namespace gpufleet::rules
