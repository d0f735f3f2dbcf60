#include "rules/upgrade/need.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

Need revision_need(const Pod& pod, const Target& target) {
  if (target.current.contains(pod.revision_hash)) return Need::none;
  // The pod watch may be ahead of the others, so an unknown revision could be a newer one.
  const bool older =
      target.outdated.contains(pod.revision_hash) || pod.template_generation < target.template_generation;
  return older ? Need::outdated : Need::unknown;
}

}  // namespace

PodPtr driver_pod(const NodeFacts& facts) {
  static const std::string no_pool;
  return driver_pod(facts.pods, facts.assignment.pool ? facts.assignment.pool->name : no_pool);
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
  const Need need = pod_need(facts);
  const bool served =
      facts.assignment.pool && !facts.assignment.leave_unchanged && !turned_off(facts) && driver_pod(facts);
  return need == Need::none && asks_for_upgrade(*facts.node) && served ? Need::requested : need;
}

bool can_restart_in_place(const NodeFacts& facts) {
  const PodPtr pod = driver_pod(facts);
  const PoolViewPtr& pool = facts.assignment.pool;
  if (!pod || pod->daemon_set_uid.empty() || !pool || !pool->target) return false;
  const TemplateFacts& wanted = pool->target->facts;
  return !pod->digest.empty() && pod->digest == wanted.digest && pod->keeps_modules && wanted.keeps_modules &&
         !asks_for_upgrade(*facts.node);
}

bool awaits_in_place_pod(const UpgradeRecord& record, const std::vector<PodPtr>& pods) {
  return !record.digest.empty() && std::none_of(pods.begin(), pods.end(), [&](const PodPtr& pod) {
    return pod->role == Pod::Role::driver && !pod->deleting && pod->uid != record.replacing;
  });
}

std::string waiting_for_pod(const Pod& pod) {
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
  }
  return "";
}

}  // namespace gpufleet::rules
