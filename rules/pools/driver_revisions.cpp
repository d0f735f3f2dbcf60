#include "rules/pools/driver_revisions.hpp"

#include <algorithm>

namespace gpufleet::rules {
namespace {

using RecordPtr = std::shared_ptr<const SpecRecord>;

template <class Test>
bool any_daemon_set(const RevisionInputs& inputs, Test test) {
  return std::any_of(inputs.daemon_sets.begin(), inputs.daemon_sets.end(),
                     [&](const DriverDaemonSet* set) { return test(*set); });
}

rollout::SpecId id_of(const RevisionInputs& inputs, const SpecRecord& record) {
  return {inputs.driver.driver.source->uid, record.present.hash, record.sequence};
}

/// Two edits in quick succession can leave two records of one number. The driver's own spec is then the later.
RecordPtr newest_stored(const RevisionInputs& inputs) {
  const auto age = [&](const SpecRecord& it) {
    return std::pair(it.sequence, it.present.hash == inputs.driver.spec_hash);
  };
  RecordPtr newest;
  for (const DriverDaemonSet* set : inputs.daemon_sets) {
    const RecordPtr& own = set->annotations.specs;
    if (own && (!newest || age(*newest) < age(*own))) newest = own;
  }
  return newest;
}

RollbackRequest::Kind request_for(const RevisionInputs& inputs, const SpecRecord& record) {
  auto most = RollbackRequest::Kind::none;
  for (const DriverDaemonSet* set : inputs.daemon_sets)
    most = std::max(most, RollbackRequest::kind(set->annotations.rollback, record));
  return most;
}

bool rollback_is_stored(const RevisionInputs& inputs, const SpecRecord& record) {
  return any_daemon_set(inputs, [&](const DriverDaemonSet& set) {
    const DaemonSetAnnotations& stored = set.annotations;
    return stored.rolled_back == record.present.hash && (!stored.specs || stored.specs->sequence == record.sequence);
  });
}

SpecRecord record_after(const SpecRecord& last, const RevisionInputs& inputs) {
  using rollout::Outcome;
  const bool abandoned = rollback_is_stored(inputs, last) || request_for(inputs, last) != RollbackRequest::Kind::none;
  const auto all_nodes_run = [&] { return inputs.all_nodes_run(last.present.hash); };
  const Outcome outcome =
      abandoned ? Outcome::unproven : outcome_of(inputs.verdicts, id_of(inputs, last), all_nodes_run);
  SpecRecord next{last.sequence + 1, StoredSpec::of(inputs.driver), last.proven};
  next.reverted = outcome != Outcome::finished && next.present.hash == last.proven_hash();
  if (outcome != Outcome::unproven && !next.reverted) next.proven = last.present;
  return next;
}

RecordPtr wanted_record(const RevisionInputs& inputs, const RecordPtr& before) {
  const DriverInForce& driver = inputs.driver;
  RecordPtr stored = newest_stored(inputs);
  if (stored && stored->present.hash == driver.spec_hash) return before && *before == *stored ? before : stored;
  const std::int64_t sequence = stored ? stored->sequence + 1 : 1;
  if (before && !inputs.was_read_again && before->present.hash == driver.spec_hash && before->sequence == sequence)
    return before;
  if (!driver.driver.spec || !driver.driver.vgpu_manager) return stored;
  return std::make_shared<const SpecRecord>(stored ? record_after(*stored, inputs)
                                                   : SpecRecord{1, StoredSpec::of(driver)});
}

/// Upstream and release 0.1.0 leave no spec behind, but their template is still among the ControllerRevisions.
bool has_proven_template(const RevisionInputs& inputs, const SpecRecord& record) {
  return any_daemon_set(inputs, [&](const DriverDaemonSet& set) {
    return !set.annotations.proven.template_hash.empty() && set.annotations.proven.replaced_by == record.present.hash;
  });
}

bool has_auto_upgrade(const RevisionInputs& inputs) {
  const auto& policy = inputs.driver.driver.policy;
  return !policy || policy->auto_upgrade;
}

RevisionStatus revision_status(const RevisionInputs& inputs, const SpecRecord& record) {
  const rollout::SpecId spec = id_of(inputs, record);
  const RollbackRequest::Kind request = request_for(inputs, record);
  RevisionStatus status{.sequence = record.sequence, .reverted = record.reverted};
  status.reverting = record.reverted && has_auto_upgrade(inputs) && is_unfinished_under_stages(inputs.verdicts, spec);
  if (record.proven) status.proven_version = record.proven->version;
  status.can_roll_back = !record.reverted && (record.proven || has_proven_template(inputs, record));
  status.requested = status.can_roll_back && request != RollbackRequest::Kind::none;
  status.rolled_back =
      rollback_is_stored(inputs, record) || status.requested || (status.can_roll_back && inputs.policy_rolls_back);
  if (request == RollbackRequest::Kind::now && (status.rolled_back || status.reverted)) {
    status.urgent =
        !has_reached(inputs.verdicts, spec, status.reverted ? rollout::Proof::finished : rollout::Proof::returned);
  }
  status.stopped =
      (is_paused(inputs.verdicts) && !status.urgent) || (is_halted(inputs.verdicts, spec) && !status.rolled_back);
  return status;
}

}  // namespace

DriverRevisions driver_revisions(const RevisionInputs& inputs, const DriverRevisions& before) {
  DriverRevisions found{wanted_record(inputs, before.record)};
  if (!found.record) return found;
  const SpecRecord& record = *found.record;
  if (before.record && before.record->proven == record.proven) {
    found.proven = before.proven;
  } else if (record.proven) {
    found.proven = std::make_shared<const Driver>(record.proven->as_driver(*inputs.driver.driver.source));
  }
  for (const DriverDaemonSet* set : inputs.daemon_sets) {
    if (set->annotations.specs && *set->annotations.specs == record) found.stored_on.insert(set->object->name);
  }
  found.status = revision_status(inputs, record);
  const bool looks_unfinished = found.stored_on.empty() || any_daemon_set(inputs, std::mem_fn(&DriverDaemonSet::gated));
  // With autoUpgrade off, deleting a pod is how a person asks for the newest template.
  found.on_trial = has_auto_upgrade(inputs) && found.status.can_roll_back && !found.status.rolled_back &&
                   is_on_trial(inputs.verdicts, id_of(inputs, record), looks_unfinished);
  return found;
}

bool was_left_on_trial(const DriverDaemonSet& daemon_set, const DriverRevisions& revisions) {
  const RecordPtr& stored = daemon_set.annotations.specs;
  return revisions.on_trial && revisions.record->proven && stored &&
         stored->proven_hash() == revisions.record->proven_hash();
}

}  // namespace gpufleet::rules
