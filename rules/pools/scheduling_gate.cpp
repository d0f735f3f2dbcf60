#include "rules/pools/scheduling_gate.hpp"

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

bool is_our_gate(const Json& gate) {
  return text_at(gate, {"name"}) == scheduling_gate;
}

}  // namespace

bool has_scheduling_gate(const Json& pod_template) {
  const Json& gates = at(pod_template, {"spec", "schedulingGates"});
  return std::any_of(gates.begin(), gates.end(), is_our_gate);
}

Json with_scheduling_gate(Json pod_template, bool gated) {
  if (has_scheduling_gate(pod_template) == gated) return pod_template;
  Json& spec = pod_template["spec"];
  Json& gates = spec["schedulingGates"];
  if (gated) {
    gates.push_back({{"name", scheduling_gate}});
  } else {
    gates.erase(std::find_if(gates.begin(), gates.end(), is_our_gate));
    if (gates.empty()) spec.erase("schedulingGates");
  }
  return pod_template;
}

}  // namespace gpufleet::rules
