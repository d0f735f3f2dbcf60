#pragma once

#include "actors/shell.hpp"
#include "rules/upgrade/node_step.hpp"

namespace gpufleet::actors {

/// The part of a node's actor that reads and evicts its workloads. It exists only while a step asks for them.
class NodePods {
 public:
  /// `changed` runs inside the actor whenever there is something new to decide on.
  NodePods(Self<NodeActor> self, ContextPtr context, const rules::Node& node, rules::PodRead depth,
           std::function<void()> changed);

  rules::PodRead depth() const { return depth_; }
  void describe_to(rules::NodeContext& context) const;
  /// As "namespace/name", or empty.
  std::string blocking_pdb() const { return refusals_.empty() ? "" : refusals_.begin()->second.budget; }

  void follow() { subscription_->follow(); }
  /// Sends the evictions that are neither under way, accepted nor backing off.
  void evict(const std::vector<rules::WorkloadPtr>& pods);

 private:
  struct Refusal {
    std::string text;
    std::string budget;
  };

  /// Like Self::later, but the work is dropped too if this part has been destroyed.
  template <class Work>
  auto while_alive(Work work) {
    return [alive = std::weak_ptr(alive_), work](auto... arguments) {
      if (!alive.expired()) work(std::move(arguments)...);
    };
  }
  void notify() const {
    const auto changed = changed_;  // a copy, as the call may destroy this
    changed();
  }
  void on_list(Result<informers::Workloads> answer);
  void on_eviction(const rules::Workload& pod, const kube::Response& response);

  Self<NodeActor> self_;
  ContextPtr context_;
  rules::PodRead depth_;
  std::function<void()> changed_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::unique_ptr<informers::WorkloadReader::Subscription> subscription_;
  std::optional<informers::Workloads> workloads_;
  std::string read_error_;
  std::set<std::string> asked_;              // by UID
  std::map<std::string, Refusal> refusals_;  // by UID
  int rounds_refused_ = 0;
  Alarm retry_;
};

}  // namespace gpufleet::actors
