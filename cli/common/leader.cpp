#include "cli/common/leader.hpp"

#include "rules/model/names.hpp"

namespace gpufleet::cli {

reports::Leader read_leader(Cluster& cluster, const std::string& home) {
  const kube::Response response =
      cluster.send({.path = kube::leases.path(home, rules::lease_name), .timeout = std::chrono::seconds(2)});
  const WallTime now = cluster.transport().wall_now();
  if (kube::failed_with(response, kube::ApiError::Kind::not_found)) return reports::leader_of(nullptr, now);
  const Json lease = Json::parse(response.body, nullptr, false);
  return response.ok() && lease.is_object() ? reports::leader_of(lease, now) : reports::Leader{};
}

}  // namespace gpufleet::cli
