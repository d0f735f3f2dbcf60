#pragma once

// What the API server would store for a manifest, worked out without asking it.

#include "rules/objects.hpp"

namespace gpufleet::rules::plan {

/// The object after the manifest is applied. `live` is the object as served, or null if there is none.
/// If `kubectl apply` manages it, fields that others set are kept, as kubectl keeps them. Otherwise the manifest's spec
/// and labels replace the live ones. An error starts with the field's path and a colon.
/// `schema` is the kind's OpenAPI schema, which supplies defaults and checks; it may be null.
Result<ObjectPtr> apply_manifest(Kind kind, const Json& manifest, const Json& live, const Json& schema);

}  // namespace gpufleet::rules::plan
