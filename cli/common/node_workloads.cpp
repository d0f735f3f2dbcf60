#include "cli/common/node_workloads.hpp"

#include "informers/decode.hpp"
#include "informers/store.hpp"

namespace gpufleet::cli {
namespace {

constexpr kube::Resource disruption_budgets{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true};

std::string qualified_name(const Json& object) {
  return text_at(object, {"metadata", "namespace"}) + "/" + text_at(object, {"metadata", "name"});
}

Result<std::vector<rules::Workload>> pods_on(Cluster& cluster, const std::set<std::string>& nodes) {
  std::vector<rules::Workload> pods;
  const auto keep = [&](const informers::View& object) {
    return informers::workload_from(object).map([&](rules::Workload pod) {
      if (nodes.contains(pod.node)) pods.push_back(std::move(pod));
      return std::shared_ptr<rules::Workload>();
    });
  };
  informers::Store<rules::Workload> store(keep, [](const auto& /*changes*/) {});
  const auto refusal = cluster.each_page(kube::pods, {}, {}, [&](const std::string& body) -> Result<std::string> {
    const auto page = informers::split_page(body);
    if (!page) return failure(page.error());
    const auto problems = informers::add_page(store, *page);
    if (!problems.empty()) return failure(problems.front());
    return page->continue_token;
  });
  if (refusal) return failure(refusal->message);
  return pods;
}

/// Like the controller, it takes a claim that it cannot find to hold a GPU.
void look_up_claims(Cluster& cluster, std::vector<rules::Workload>& pods, std::vector<std::string>& notes) {
  if (std::all_of(pods.begin(), pods.end(), [](const auto& pod) { return pod.claims.empty(); })) return;
  Result<Json> claims = Json();
  for (const char* api : {"resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"}) {
    if (claims && claims->is_null()) claims = cluster.list({api, "ResourceClaim", "resourceclaims", true});
  }
  if (!claims) notes.push_back("every pod with a ResourceClaim is taken to use a GPU: " + claims.error().message());
  std::set<std::string> harmless;
  for (const Json& claim : claims.value_or(Json())) {
    if (!informers::decode_claim_holds_gpu(to_text(claim)).value_or(true)) harmless.insert(qualified_name(claim));
  }
  for (rules::Workload& pod : pods) {
    for (const std::string& claim : pod.claims) {
      pod.uses_gpu = pod.uses_gpu || !harmless.contains(pod.namespace_name + "/" + claim);
    }
  }
}

void look_up_daemon_sets(Cluster& cluster, std::vector<rules::Workload>& pods, bool draining,
                         std::vector<std::string>& notes) {
  const auto matters = [&](const rules::Workload& pod) {
    return pod.controller_kind == "DaemonSet" && (draining || pod.uses_gpu);
  };
  if (std::none_of(pods.begin(), pods.end(), matters)) return;
  const auto sets = cluster.list(kube::daemon_sets);
  if (!sets) return notes.push_back("every pod's DaemonSet is taken to exist: " + sets.error().message());
  std::set<std::string> present;
  for (const Json& set : *sets) present.insert(qualified_name(set));
  for (rules::Workload& pod : pods) {
    pod.daemon_set_missing = matters(pod) && !present.contains(pod.namespace_name + "/" + pod.controller_name);
  }
}

}  // namespace

Result<reports::NodeWorkloads> read_node_workloads(Cluster& cluster, const std::set<std::string>& nodes, bool draining,
                                                   std::vector<std::string>& notes) {
  auto pods = pods_on(cluster, nodes);
  if (!pods) return failure(pods.error());
  auto budgets = cluster.list(disruption_budgets);
  if (!budgets) return failure(budgets.error());
  look_up_claims(cluster, *pods, notes);
  look_up_daemon_sets(cluster, *pods, draining, notes);
  reports::NodeWorkloads tenants{.disruption_budgets = std::move(*budgets)};
  for (rules::Workload& pod : *pods)
    tenants.workloads.push_back(std::make_shared<const rules::Workload>(std::move(pod)));
  return tenants;
}

}  // namespace gpufleet::cli
