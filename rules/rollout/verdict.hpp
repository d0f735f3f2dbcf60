#pragma once

// What the stored statuses of a driver's RolloutPolicies say of one of its specs.

#include <functional>

#include "rules/rollout/policy.hpp"
#include "rules/rollout/status.hpp"

namespace gpufleet::rules::rollout {

/// One spec of one driver.
struct SpecId {
  std::string driver_uid;
  SpecHash hash;
  std::int64_t sequence = 0;  // zero if an earlier release stored it
  bool operator==(const SpecId&) const = default;
};

/// One policy's word on one driver. It leaves out the counts, so it seldom changes.
struct Verdict {
  bool has_stages = false;
  bool paused = false;
  SpecId spec;  // that the rest is about; empty if the status does not list the driver
  Proof proof = Proof::none;
  bool under_way = false;
  bool has_upgraded = false;  // some node
  bool halted = false;
  bool halted_by_operands = false;
  bool operator==(const Verdict&) const = default;
};
using Verdicts = std::vector<Verdict>;  // one for each policy that covers the driver

/// `entry` is the driver's in the policy's status, or null.
Verdict verdict_of(const Policy& policy, const DriverRolloutStatus* entry);

/// Whether nodes without a slot must be kept from the spec. `looks_unfinished` stands in for a policy that has yet to
/// speak of it.
bool is_on_trial(const Verdicts& verdicts, const SpecId& spec, bool looks_unfinished);

enum class Outcome { unproven, passed, finished };

/// How a spec ends if another follows it now. `all_nodes_run_it` is costly, and is called only if its answer matters.
Outcome outcome_of(const Verdicts& verdicts, const SpecId& spec, const std::function<bool()>& all_nodes_run_it);

/// Whether some policy has seen the spec come this far.
bool has_reached(const Verdicts& verdicts, const SpecId& spec, Proof proof);

/// Whether some policy with stages has yet to see the spec finish.
bool is_unfinished_under_stages(const Verdicts& verdicts, const SpecId& spec);

bool is_paused(const Verdicts& verdicts);
bool is_halted(const Verdicts& verdicts, const SpecId& spec);

}  // namespace gpufleet::rules::rollout
