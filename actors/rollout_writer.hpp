#pragma once

#include "actors/shell.hpp"

namespace gpufleet::actors {

/// Keeps one RolloutPolicy's status as wanted, with one write in flight at most. It lives inside the rollout actor,
/// owned by a shared_ptr, so that a late answer finds it gone once its policy is.
class RolloutStatusWriter : public std::enable_shared_from_this<RolloutStatusWriter> {
 public:
  /// `changed` is called with the server's status whenever a request has shown it.
  RolloutStatusWriter(Self<RolloutActor> self, ContextPtr context, rules::ObjectPtr policy,
                      std::function<void(const Json&)> changed);

  const rules::ObjectPtr& policy() const { return live_; }
  /// Takes the policy as a watch saw it. False if that is no news.
  bool observe(const rules::ObjectPtr& policy);
  void want(Json status);

 private:
  bool adopt(const rules::ObjectPtr& policy);
  void write();
  void answered(const kube::Response& response);

  Self<RolloutActor> self_;
  ContextPtr context_;
  rules::ObjectPtr live_;     // the newest that is known
  rules::ObjectPtr watched_;  // its version advances with events that the informer drops
  std::function<void(const Json&)> changed_;
  Json wanted_;
  Json sent_;
  /// The last write and what the server kept of it. A CRD that drops fields must not cause endless writes.
  std::pair<Json, Json> accepted_;
  bool busy_ = false;
  int failures_ = 0;
  Alarm retry_;
};

}  // namespace gpufleet::actors
