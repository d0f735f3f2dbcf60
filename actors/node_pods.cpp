#include "actors/node_pods.hpp"

#include "kube/model/resource.hpp"
#include "rules/upgrade/eviction.hpp"

namespace gpufleet::actors {

NodePods::NodePods(Self<NodeActor> self, ContextPtr context, const rules::Node& node, rules::PodRead depth,
                   std::function<void()> changed)
    : self_(self),
      context_(std::move(context)),
      depth_(depth),
      changed_(std::move(changed)),
      retry_(context_->transport) {
  informers::WorkloadReader::Query query{.node = node.name,
                                         .check_all_daemon_sets = depth == rules::PodRead::for_drain};
  if (depth != rules::PodRead::fresh) query.not_before = node.version;
  subscription_ = context_->workloads->read(
      query, self_.later(while_alive([this](Result<informers::Workloads> answer) { on_list(std::move(answer)); })));
}

void NodePods::describe_to(rules::NodeContext& context) const {
  context.workloads = workloads_ ? &*workloads_ : nullptr;
  context.workloads_read = depth_;
  context.read_error = read_error_;
  if (!refusals_.empty()) context.eviction_refusal = refusals_.begin()->second.text;
}

void NodePods::on_list(Result<informers::Workloads> answer) {
  read_error_ = answer ? "" : answer.error().message();
  if (answer) {
    workloads_ = std::move(*answer);
    std::erase_if(refusals_, [&](const auto& refusal) {
      return std::none_of(workloads_->begin(), workloads_->end(),
                          [&](const rules::WorkloadPtr& pod) { return pod->uid == refusal.first && !pod->deleting; });
    });
  }
  notify();
}

void NodePods::evict(const std::vector<rules::WorkloadPtr>& pods) {
  for (const auto& pod : pods) {
    if (!asked_.insert(pod->uid).second) continue;
    const Json eviction = {{"apiVersion", "policy/v1"},
                           {"kind", "Eviction"},
                           {"metadata", {{"name", pod->name}, {"namespace", pod->namespace_name}}},
                           {"deleteOptions", {{"preconditions", {{"uid", pod->uid}}}}}};
    context_->gateway->send(
        {.method = "POST",
         .path = kube::pods.path(pod->namespace_name, pod->name) + "/eviction",
         .body = to_text(eviction)},
        kube::Lane::urgent,
        self_.later(while_alive([this, pod](const kube::Response& response) { on_eviction(*pod, response); })));
  }
}

void NodePods::on_eviction(const rules::Workload& pod, const kube::Response& response) {
  if (response.ok() || response.status == 404) {
    if (response.ok()) spdlog::info("node {}: evicted pod {}/{}", pod.node, pod.namespace_name, pod.name);
    refusals_.erase(pod.uid);
    return;
  }
  Refusal& refusal = refusals_[pod.uid];
  const std::string budget = rules::budget_named_in(response.body);
  refusal.budget = budget.empty() ? "" : fmt::format("{}/{}", pod.namespace_name, budget);
  refusal.text = budget.empty()
                     ? fmt::format("cannot evict pod {}/{}: {}", pod.namespace_name, pod.name, kube::describe(response))
                     : fmt::format("PodDisruptionBudget {} does not allow evicting pod {}/{}", refusal.budget,
                                   pod.namespace_name, pod.name);
  if (!retry_.is_set()) {
    retry_.set(self_, back_off(context_->transport, ++rounds_refused_, std::chrono::seconds(10)), [this] {
      for (const auto& [uid, refused] : refusals_) asked_.erase(uid);
      notify();
    });
  }
  notify();
}

}  // namespace gpufleet::actors
