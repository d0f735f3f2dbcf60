#include "rules/rollout/verdict.hpp"

#include <algorithm>

namespace gpufleet::rules::rollout {
namespace {

bool speaks_of(const Verdict& verdict, const SpecId& spec) {
  const SpecId& own = verdict.spec;
  return own.driver_uid == spec.driver_uid && own.hash == spec.hash &&
         (own.sequence == 0 || own.sequence == spec.sequence);
}

template <class Test>
bool any_says(const Verdicts& verdicts, const SpecId& spec, Test test) {
  return std::any_of(verdicts.begin(), verdicts.end(),
                     [&](const Verdict& verdict) { return speaks_of(verdict, spec) && test(verdict); });
}

bool is_suspect(const Verdict& verdict) {
  return verdict.halted && !verdict.halted_by_operands;
}

}  // namespace

Verdict verdict_of(const Policy& policy, const DriverRolloutStatus* entry) {
  Verdict verdict{.has_stages = !policy.stages.empty(), .paused = policy.paused};
  if (entry == nullptr) return verdict;
  const RolloutProgress& progress = entry->progress;
  verdict.spec = {progress.driver_uid, progress.spec_hash, progress.sequence};
  verdict.proof = progress.proof;
  verdict.under_way = progress.stage > 0;
  verdict.has_upgraded = progress.upgraded > 0;
  verdict.halted = progress.halted_at > 0;
  verdict.halted_by_operands = progress.halted_by_operands;
  return verdict;
}

bool is_on_trial(const Verdicts& verdicts, const SpecId& spec, bool looks_unfinished) {
  return std::any_of(verdicts.begin(), verdicts.end(), [&](const Verdict& verdict) {
    if (!speaks_of(verdict, spec)) return looks_unfinished && !has_reached(verdicts, spec, Proof::finished);
    if (verdict.proof >= Proof::finished) return false;
    if (is_suspect(verdict)) return true;
    // With no stage to pass, it is enough that it works somewhere and that nobody has stopped it.
    return verdict.has_stages ? verdict.proof == Proof::none : !verdict.has_upgraded || verdict.paused;
  });
}

Outcome outcome_of(const Verdicts& verdicts, const SpecId& spec, const std::function<bool()>& all_nodes_run_it) {
  const auto holds_it = [](const Verdict& verdict) {
    const bool in_stages = verdict.has_stages && verdict.under_way && verdict.proof == Proof::none;
    return verdict.proof < Proof::finished && (in_stages || is_suspect(verdict));
  };
  if (any_says(verdicts, spec, holds_it)) return Outcome::unproven;
  if (has_reached(verdicts, spec, Proof::finished) || all_nodes_run_it()) return Outcome::finished;
  return has_reached(verdicts, spec, Proof::passed) ? Outcome::passed : Outcome::unproven;
}

bool has_reached(const Verdicts& verdicts, const SpecId& spec, Proof proof) {
  return any_says(verdicts, spec, [&](const Verdict& verdict) { return verdict.proof >= proof; });
}

bool is_unfinished_under_stages(const Verdicts& verdicts, const SpecId& spec) {
  return std::any_of(verdicts.begin(), verdicts.end(), [&](const Verdict& verdict) {
    return verdict.has_stages && (!speaks_of(verdict, spec) || verdict.proof < Proof::finished);
  });
}

bool is_paused(const Verdicts& verdicts) {
  return std::any_of(verdicts.begin(), verdicts.end(), std::mem_fn(&Verdict::paused));
}

bool is_halted(const Verdicts& verdicts, const SpecId& spec) {
  return any_says(verdicts, spec, std::mem_fn(&Verdict::halted));
}

}  // namespace gpufleet::rules::rollout
