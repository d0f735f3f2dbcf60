#pragma once

// What the API server would store for a manifest, worked out without asking it.

#include "rules/model/objects.hpp"

namespace gpufleet::reports {

using namespace rules;

/// The object after the manifest is applied. `live` is the object as served, or null if there is none.
/// If `kubectl apply` manages it, fields that others set are kept, as kubectl keeps them. Otherwise the manifest's spec
/// and labels replace the live ones, but for labels that came from no manifest.
/// An error names its field.
/// `schema` is the kind's OpenAPI schema, which supplies defaults and checks; it may be null.
Result<ObjectPtr> apply_manifest(const kube::Resource& kind, const Json& manifest, const Json& live,
                                 const Json& schema);

}  // namespace gpufleet::reports
