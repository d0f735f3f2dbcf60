#include "rules/upgrade/pinning.hpp"

#include "rules/model/names.hpp"
#include "rules/upgrade/node_driver.hpp"
#include "rules/upgrade/operand_needs.hpp"

namespace gpufleet::rules {
namespace {

bool has_slot_of_earlier_spec(const NodeFacts& facts, const DriverView& driver) {
  const Node& node = *facts.node;
  const UpgradeRecord* record = node.annotations.upgrade_record();
  // Upstream's slots name no spec.
  if (record == nullptr || (record->spec_hash.empty() && !record->operands_only)) return false;
  // The way out if the proven driver does not work there either.
  const bool is_retried = node.upgrade_state() == UpgradeState::failed && node.annotations.has(annotation::retry);
  const bool only_operands_failed = record->operands_only && has_working_driver(facts);
  return record->spec_hash != driver.spec_hash && (!is_retried || only_operands_failed);
}

/// Null if it has no driver pod that it may keep.
PodPtr working_pod(const NodeFacts& facts, const PoolView& pool) {
  const UpgradeRecord& record = upgrade_record_of(*facts.node);
  const PodPtr pod = driver_pod(facts);
  if (!pod || !pod->ready || pod->deleting || pod->daemon_set_uid != pool.daemon_set_uid) return nullptr;
  const bool is_bound_for_proven = !pool.proven.empty() && record.attempt == pool.proven;
  const bool must_go = pod->uid == record.replacing || record.failure == UpgradeRecord::Failure::validation;
  return is_bound_for_proven || must_go ? nullptr : pod;
}

Target target_at(const Target& newest, const EarlierRevision& revision) {
  Target target{.facts = revision.facts,
                .outdated = newest.current,
                .template_generation = newest.template_generation,
                .made_from = revision.object};
  for (const auto& [hash, other] : newest.revisions) {
    if (other.facts.hash == revision.facts.hash) {
      target.current.insert(hash);
    } else {
      target.outdated.insert(hash);
      target.revisions[hash] = other;
    }
  }
  return target;
}

/// A pod at the gate is never let through here. It stands for the pod that is made in its place.
void disguise_gated_pods(NodeFacts& facts, const PoolView& pool, const Target& target) {
  for (PodPtr& pod : facts.pods) {
    if (!is_gated(*pod) || pod->daemon_set_uid != pool.daemon_set_uid) continue;
    auto stand_in = std::make_shared<Pod>(*pod);
    stand_in->revision_hash = *target.current.begin();
    stand_in->digest = target.facts.digest;
    stand_in->keeps_modules = target.facts.keeps_modules;
    pod = std::move(stand_in);
  }
}

bool runs_newest_template(const NodeFacts& facts, const PoolView& pool, const Target& newest) {
  const PodPtr pod = working_pod(facts, pool);
  return pod && newest.current.contains(pod->revision_hash);
}

/// With the template that works on the node, or else the proven one. Unset if there is neither.
std::optional<PoolView> at_earlier_template(const NodeFacts& facts, const PoolView& pool, const Target& newest) {
  const EarlierRevision* revision = proven_revision(*facts.node, pool);
  if (const PodPtr pod = working_pod(facts, pool)) {
    if (const auto own = newest.revisions.find(pod->revision_hash); own != newest.revisions.end())
      revision = &own->second;
  }
  if (revision == nullptr) return std::nullopt;
  PoolView view = pool;
  view.target = target_at(newest, *revision);
  return view;
}

/// Unset if the node has nothing to go back to, or runs the newest template already.
std::optional<PoolView> pinned_pool(const NodeFacts& facts, const PoolView& pool, const Target& newest) {
  const PoolViewPtr& former = facts.assignment.former;
  // The edit has moved the driver's nodes to other pools, and this one has yet to leave its own.
  if (pool.proven.empty() && former && former->owner == pool.owner && former->selects_on_pool) {
    if (!former->on_trial || !former->target || runs_newest_template(facts, *former, *former->target)) return *former;
    return at_earlier_template(facts, *former, *former->target);
  }
  if (runs_newest_template(facts, pool, newest)) return std::nullopt;
  return at_earlier_template(facts, pool, newest);
}

}  // namespace

std::optional<NodeFacts> pinned_facts(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  const PoolViewPtr& pool = assignment.pool;
  if (!pool || !pool->on_trial || !pool->target || !assignment.driver) return std::nullopt;
  if (!has_slot_of_earlier_spec(facts, *assignment.driver)) return std::nullopt;
  std::optional<PoolView> view = pinned_pool(facts, *pool, *pool->target);
  if (!view) return std::nullopt;

  NodeFacts pinned = facts;
  view->on_trial = false;
  view->pinned = true;
  if (view->target && view->target->made_from) disguise_gated_pods(pinned, *view, *view->target);
  if (view->name != pool->name) {
    pinned.assignment.former = nullptr;
    // Routing has passed over a gated pod there, as one of a pool that the node is leaving.
    if (!assignment.running) pinned.assignment.running = assignment.former;
  }
  pinned.assignment.pool = std::make_shared<const PoolView>(std::move(*view));
  auto driver = std::make_shared<DriverView>(*assignment.driver);
  driver->spec_hash = upgrade_record_of(*facts.node).spec_hash;
  pinned.assignment.driver = std::move(driver);
  return pinned;
}

}  // namespace gpufleet::rules
