#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kube/yaml/documents.hpp"
#include "rules/driver/render/render.hpp"

namespace gpufleet::rules::samples {

inline Platform ubuntu() {
  return {"ubuntu", "22.04", "5.15.0-130-generic"};
}
inline Platform rhel() {
  return {"rhel", "9.4", "5.14.0-427.13.1.el9_4.x86_64"};
}
inline Platform sles() {
  return {"sles", "15.6", "6.4.0-150600.23-default"};
}
inline Platform rhcos(const std::string& version = "417.94.202412180008-0") {
  return {"rhcos", "4.17", "5.14.0-427.50.1.el9_4.x86_64", version};
}

Json yaml(const std::string& text);
/// The first document of a file, by its path from the project's root.
Json load(const std::string& file);
/// Objects that use most fields, or as few as will do, with YAML merged into their spec.
Json full_driver(const std::string& changes = "{}");
Json full_policy(const std::string& changes = "{}");
Json plain_driver(const std::string& changes = "{}");
Json plain_policy(const std::string& changes = "{}");

ObjectPtr object_of(const Json& body);
Driver read(const Json& body);

/// With the ConfigMaps and Secrets that the full objects name.
RenderContext cluster();
RenderContext openshift_cluster();
void put(RenderContext& context, const Json& body);

Result<Rendered> try_render(const Result<std::shared_ptr<const DriverSpec>>& spec, const Platform& node,
                            const RenderContext& context);
/// Throws the error, if there is one.
Rendered rendered(const Json& body, const Platform& node = ubuntu(), const RenderContext& context = cluster());
/// Why it cannot be rendered, or "".
std::string refusal(const Json& body, const Platform& node = ubuntu(), const RenderContext& context = cluster());

Json pod_of(const Rendered& pool);
/// The item of this name, or null.
Json named(const Json& list, const std::string& name);
Json container_of(const Rendered& pool, const std::string& name = "nvidia-driver-ctr");
std::string variable_of(const Json& container, const std::string& name);
std::string digest_of(const Rendered& pool);
std::vector<std::string> mount_paths(const Json& container);

}  // namespace gpufleet::rules::samples
