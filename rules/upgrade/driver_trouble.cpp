#include "rules/upgrade/driver_trouble.hpp"

#include "rules/upgrade/need.hpp"

namespace gpufleet::rules {

std::string why_no_driver_pod(const NodeFacts& facts) {
  const PoolViewPtr& pool = facts.assignment.pool;
  if (!pool || (pool->problem.empty() && pool->pod_refusal.empty())) return "";
  if (facts.assignment.leave_unchanged || turned_off(facts) || driver_pod(facts)) return "";
  if (!pool->pod_refusal.empty()) return pool->pod_refusal;
  return pool->daemon_set_uid.empty() ? pool->problem : "";
}

bool has_broken_driver(const NodeFacts& facts) {
  if (!facts.node->ready) return false;
  const PodPtr pod = driver_pod(facts);
  if (!pod || !pod->scheduled) return true;
  if (pod->ready) return false;
  // Only under autoUpgrade does the state tell that a driver has been ready here.
  const DriverViewPtr& driver = facts.assignment.driver;
  const bool is_new = driver && driver->policy.auto_upgrade && facts.node->upgrade_state() == UpgradeState::none;
  return !is_new || pod->restarts > 0 || !pod->trouble.empty();
}

}  // namespace gpufleet::rules
