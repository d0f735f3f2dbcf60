#include "rules/applier/drift.hpp"

namespace gpufleet::rules {
namespace {

bool is_within(const Json& wanted, const Json& live) {  // NOLINT(misc-no-recursion): as deep as our own objects
  if (wanted.is_structured() && wanted.empty() && live.is_null()) return true;
  if (wanted.is_array())
    return live.is_array() && std::equal(wanted.begin(), wanted.end(), live.begin(), live.end(), is_within);
  if (!wanted.is_object()) return wanted == live;
  for (const auto& entry : wanted.items()) {
    if (entry.key() != "ownerReferences" && !is_within(entry.value(), at(live, {entry.key()}))) return false;
  }
  return true;
}

}  // namespace

bool has_drifted(const Json& wanted, const Json& live) {
  return !is_within(wanted, live);
}

}  // namespace gpufleet::rules
