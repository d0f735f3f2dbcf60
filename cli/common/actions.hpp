#pragma once

// What the commands that write have in common.

#include "cli/common/cluster.hpp"

namespace gpufleet::cli {

/// The RolloutPolicy that `pause` makes for drivers which have none, and `resume` deletes.
inline constexpr const char* pause_policy_name = "gpufleet-pause";

/// The named policies, or all if there is no name. It fails if one is missing, or their CRD is.
Result<Json> find_policies(Cluster& cluster, const std::vector<std::string>& names);

/// Reports each object as kubectl does, "kind/name result", and goes on after a failure.
class Outcomes {
 public:
  explicit Outcomes(std::string format) : format_(std::move(format)) {}

  void add(const kube::Resource& resource, const std::string& name, const std::string& result,
           const Result<void>& outcome = {});
  /// Returns the exit code.
  int finish() const;

 private:
  std::string format_;
  Json results_ = Json::array();
  bool failed_ = false;
};

/// Sets spec.paused, unless it is so already.
void set_paused(Cluster& cluster, const Json& policy, bool paused, Outcomes& outcomes);

}  // namespace gpufleet::cli
