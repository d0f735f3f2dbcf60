#include "rules/upgrade/need.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

/// Autoscalers set these on a node that they are about to delete.
bool announces_deletion(const Taint& taint) {
  return taint.key == "ToBeDeletedByClusterAutoscaler" || taint.key == "karpenter.sh/disrupted";
}

/// For a node whose pod, if it has one, is current: what is loaded may still be something else.
Need loaded_need(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  const PodPtr pod = driver_pod(facts);
  if ((pod && pod->ready) || assignment.leave_unchanged || turned_off(facts)) return Need::none;
  const auto loaded = loaded_driver(facts);
  if (!keeps_its_driver(assignment) || !assignment.pool_problem.empty()) return Need::none;
  const bool needs_slot = facts.node->annotations.is_true(annotation::needs_slot);
  const PoolView* pool = assignment.pool.get();
  if (!loaded) return pod && pool != nullptr && needs_slot ? Need::held_back : Need::none;
  if (!pod && changes_pool(facts)) {
    if (!needs_slot && !former_pool_replaces_pod(facts)) return Need::none;
    if (pool == nullptr) return Need::leave;
    return pool->target && pool->selects_on_pool ? Need::move : Need::unknown;
  }
  if (pool == nullptr || (pool->target && pool->target->current.contains(loaded->revision))) return Need::none;
  if (pod && needs_slot) return Need::held_back;
  // Its next pod may be made from the loaded revision, so it keeps its place in the queue.
  return !pod || is_gated(*pod) ? Need::unknown : Need::none;
}

}  // namespace

Need revision_need(const Pod& pod, const Target& target) {
  if (target.current.contains(pod.revision_hash)) return Need::none;
  // The pod watch may be ahead of the others, so an unknown revision could be a newer one.
  const bool older =
      target.outdated.contains(pod.revision_hash) || pod.template_generation < target.template_generation;
  return older ? Need::outdated : Need::unknown;
}

bool turned_off(const NodeFacts& facts) {
  const Labels& labels = facts.node->labels;
  if (labels.get(label::deploy_operands) == "false") return true;
  if (!facts.assignment.pool) return false;
  const auto value = labels.get(facts.assignment.pool->deploy_label);
  return !value.empty() && value != "true";
}

Need pod_need(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  if (assignment.leave_unchanged || turned_off(facts)) return Need::none;
  const PodPtr pod = driver_pod(facts);
  if (!pod) return Need::none;
  const bool orphan = pod->daemon_set_uid.empty();
  if (pod->deleting || !assignment.pool_problem.empty() || (!orphan && !assignment.running)) return Need::unknown;

  const PoolView* pool = assignment.pool.get();
  if (pool != nullptr && !orphan && pod->daemon_set_uid == pool->daemon_set_uid) {
    return pool->target ? revision_need(*pod, *pool->target) : Need::unknown;
  }
  // Moving the labels frees the node only from a DaemonSet that selects on them.
  if (!orphan && (!assignment.running->selects_on_pool || assignment.running->being_orphaned)) return Need::unknown;
  const bool already_moved = facts.node->labels.get(label::pool) == (pool != nullptr ? pool->label : "");
  if (!orphan && already_moved) return Need::unknown;
  if (pool == nullptr) return Need::leave;
  if (!pool->target || !pool->selects_on_pool) return Need::unknown;
  if (orphan) return pod->app == pool->app ? Need::unknown : Need::orphan;  // the DaemonSet is about to adopt it
  return Need::move;
}

bool asks_for_upgrade(const Node& node) {
  const Labels& annotations = node.annotations;
  return annotations.is_true(annotation::upgrade_requested) || !annotations.get(annotation::safe_load).empty();
}

Need upgrade_need(const NodeFacts& facts) {
  Need need = pod_need(facts);
  if (need == Need::none) need = loaded_need(facts);
  const bool served =
      facts.assignment.pool && !facts.assignment.leave_unchanged && !turned_off(facts) && driver_pod(facts);
  return need == Need::none && asks_for_upgrade(*facts.node) && served ? Need::requested : need;
}

bool is_known_need(Need need) {
  return need != Need::none && need != Need::unknown;
}

bool can_restart_in_place(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  const auto loaded = loaded_driver(facts);
  if (!loaded || !assignment.pool || !assignment.pool->target || asks_for_upgrade(*facts.node)) return false;
  if (assignment.driver && !assignment.driver->limits.restart_in_place) return false;
  if (const PodPtr pod = driver_pod(facts); pod && pod->scheduled) {
    // One that has never been ready may have left the modules in any state.
    const bool has_been_ready = pod->revision_hash == loaded->revision && pod->digest == loaded->digest;
    if (!has_been_ready || pod->daemon_set_uid.empty() || !pod->keeps_modules) return false;
  } else if (pod && pod->scheduling_gates.empty() && pod->digest != loaded->digest) {
    return false;  // it may have started, with the pod watch behind
  }
  return can_reuse_modules(*loaded, assignment.pool->target->facts);
}

bool needs_no_slot(const NodeFacts& facts, Need need) {
  if (!is_known_need(need) || need == Need::requested) return false;
  return !loaded_driver(facts) && !facts.node->annotations.is_true(annotation::needs_slot);
}

std::string why_pod_cannot_start(const Node& node, const std::optional<Target>& target, std::string_view of) {
  if (node.deleting) return "the node is being deleted";
  for (const Taint& taint : node.taints) {
    if (announces_deletion(taint)) return "the node is being deleted: it has the taint " + taint.text();
    if (!target) continue;
    const Toleration* toleration = toleration_of(target->facts.tolerations, taint);
    if (toleration == nullptr)
      return fmt::format("a new {} pod could not start: it does not tolerate the node's taint {}", of, taint.text());
    if (taint.no_execute && toleration->for_a_time)
      return fmt::format("a new {} pod could not stay: it tolerates the taint {} only for a time", of, taint.text());
  }
  return "";
}

std::string why_cannot_start(const NodeFacts& facts) {
  const PoolViewPtr& pool = facts.assignment.pool;
  if (!pool) return "";
  if (!facts.node->deleting && !pool->pod_refusal.empty() && has_driver_pod(facts.pods)) return pool->pod_refusal;
  return why_pod_cannot_start(*facts.node, pool->target, "driver");
}

std::string why_skipped_or_held(const NodeFacts& facts) {
  if (facts.node->labels.is_true(label::upgrade_skip))
    return fmt::format("skipped by the label {}", label::upgrade_skip);
  return facts.assignment.budget()->why_no_upgrades;
}

std::string why_ineligible(const NodeFacts& facts, Need need) {
  const Assignment& assignment = facts.assignment;
  if (std::string held = why_skipped_or_held(facts); !held.empty()) return held;
  if (assignment.pool && !assignment.pool->problem.empty()) return assignment.pool->problem;
  // A rollback lifts halts and stages, so a pool that is still on the abandoned template must take no node.
  if (assignment.driver->revision.rolled_back && assignment.pool && !assignment.pool->rolled_back) {
    return fmt::format("driver {} is rolled back, and DaemonSet {} has no earlier template to return to",
                       assignment.driver->id, assignment.pool->name);
  }
  const bool moves = need == Need::orphan || need == Need::move || need == Need::leave;
  if (assignment.moves_frozen && moves) {
    return "waiting for a conflict between NVIDIADrivers to end: no node moves during one";
  }
  if (!facts.node->ready) return "waiting for the node to become Ready";
  return why_cannot_start(facts);
}

std::string waiting_for_pod(const Pod& pod) {
  if (is_gated(pod)) return fmt::format("waiting for the controller to let driver pod {} start", pod.name);
  const std::string waiting = pod.name.empty() ? "waiting for driver pod" : "waiting for driver pod " + pod.name;
  if (pod.deleting) return waiting + " to end";
  if (!pod.scheduled) return waiting + " to be scheduled";
  return waiting + " to become ready" + (pod.trouble.empty() ? "" : " (" + pod.trouble + ")");
}

std::string why_undecided(const NodeFacts& facts) {
  const Assignment& assignment = facts.assignment;
  if (!assignment.pool_problem.empty()) return assignment.pool_problem;
  const PodPtr pod = driver_pod(facts);
  if (pod && pod->deleting) return waiting_for_pod(*pod);
  if (assignment.pool && !assignment.pool->problem.empty()) return assignment.pool->problem;
  if (assignment.pool && !assignment.pool->target) {
    return fmt::format("waiting for DaemonSet {} to take its template", assignment.pool->name);
  }
  if (!pod || !pod->scheduled) {
    if (std::string obstacle = why_cannot_start(facts); !obstacle.empty()) return obstacle;
    return pod ? waiting_for_pod(*pod) : "waiting for a driver pod";
  }
  return "waiting for its driver pod and that pod's DaemonSet to agree";
}

std::string_view describe(Need need) {
  switch (need) {
    case Need::none:
      return "it needs no upgrade";
    case Need::unknown:
      return "its driver pod or DaemonSet is changing";
    case Need::outdated:
      return "its driver pod is of an older revision";
    case Need::orphan:
      return "its driver pod has no DaemonSet";
    case Need::move:
      return "it must move to another driver or pool";
    case Need::leave:
      return "no driver serves it any more";
    case Need::requested:
      return "an upgrade was requested";
    case Need::held_back:
      return "its pod would load another driver than it has";
  }
  return "";
}

}  // namespace gpufleet::rules
