#include "reports/plan/pdbs.hpp"

#include <algorithm>
#include <set>

#include "rules/model/selector.hpp"

namespace gpufleet::reports {

using namespace rules;

namespace {

/// The eviction API lets a pod that is not ready go for free, unless its application is short of healthy pods.
bool costs_a_disruption(const Workload& pod, const Json& pdb) {
  if (pod.ready) return true;
  if (text_at(pdb, {"spec", "unhealthyPodEvictionPolicy"}) == "AlwaysAllow") return false;
  const std::int64_t desired = number_at(pdb, {"status", "desiredHealthy"});
  return desired == 0 || number_at(pdb, {"status", "currentHealthy"}) < desired;
}

std::vector<WorkloadPtr> covered_by(const Json& pdb, const std::vector<WorkloadPtr>& pods_of_namespace) {
  const Json& given = at(pdb, {"spec", "selector"});
  const auto selector = Selector::from_json(given);
  std::vector<WorkloadPtr> covered;
  if (given.is_null() || !selector) return covered;
  std::copy_if(pods_of_namespace.begin(), pods_of_namespace.end(), std::back_inserter(covered),
               [&](const WorkloadPtr& pod) { return selector->matches(pod->labels); });
  return covered;
}

}  // namespace

std::vector<PdbInTheWay> pdbs_in_the_way(const Json& pdbs, const std::vector<WorkloadPtr>& evicted) {
  std::map<std::string, std::vector<WorkloadPtr>> running;  // by namespace
  for (const WorkloadPtr& pod : evicted) {
    if (pod->phase == Phase::running) running[pod->namespace_name].push_back(pod);
  }
  std::vector<std::vector<WorkloadPtr>> covered;
  std::map<WorkloadPtr, int> pdb_count;
  for (const Json& pdb : pdbs) {
    covered.push_back(covered_by(pdb, running[text_at(pdb, {"metadata", "namespace"})]));
    for (const WorkloadPtr& pod : covered.back()) ++pdb_count[pod];
  }

  std::vector<PdbInTheWay> found;
  for (std::size_t index = 0; index < covered.size(); ++index) {
    const Json& pdb = pdbs[index];
    PdbInTheWay entry{.name = text_at(pdb, {"metadata", "namespace"}) + "/" + text_at(pdb, {"metadata", "name"}),
                      .disruptions_allowed = number_at(pdb, {"status", "disruptionsAllowed"}),
                      .pods = std::move(covered[index])};
    if (std::any_of(entry.pods.begin(), entry.pods.end(), [&](const WorkloadPtr& pod) { return pdb_count[pod] > 1; })) {
      entry.effect = PdbInTheWay::Effect::overlaps;
    } else {
      std::erase_if(entry.pods, [&](const WorkloadPtr& pod) { return !costs_a_disruption(*pod, pdb); });
      if (std::ssize(entry.pods) <= entry.disruptions_allowed) continue;
      if (entry.disruptions_allowed == 0) entry.effect = PdbInTheWay::Effect::blocks;
    }
    std::set<std::string> nodes;
    for (const WorkloadPtr& pod : entry.pods) nodes.insert(pod->node);
    entry.nodes.assign(nodes.begin(), nodes.end());
    found.push_back(std::move(entry));
  }
  return found;
}

}  // namespace gpufleet::reports
