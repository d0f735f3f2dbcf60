#include "informers/lookups.hpp"

#include <fmt/format.h>

#include "informers/decode.hpp"
#include "informers/watcher.hpp"
#include "kube/api/response.hpp"
#include "kube/model/resource.hpp"
#include "rules/upgrade/workload_lookups.hpp"

namespace gpufleet::informers {

void Lookups::claim_holds_gpu(const std::string& namespace_name, const std::string& name, Answer answer) {
  get_claim(namespace_name, name, claim_api_, 1, std::move(answer));
}

void Lookups::get_claim(const std::string& namespace_name, const std::string& name, std::size_t api, std::size_t tried,
                        Answer answer) {
  const kube::Resource claims{rules::resource_claim_apis.at(api), "ResourceClaim", "resourceclaims", true};
  auto done = [=, weak = weak_from_this(), tell = std::move(answer)](const kube::Response& response) {
    const auto self = weak.lock();
    if (!self) return;
    if (kube::failed_with(response, kube::ApiError::Kind::not_found)) {
      if (tried == rules::resource_claim_apis.size()) return tell(true);
      return self->get_claim(namespace_name, name, (api + 1) % rules::resource_claim_apis.size(), tried + 1, tell);
    }
    if (response.ok()) self->claim_api_ = api;
    const auto holds = response.ok() ? decode_claim_holds_gpu(response.body) : failure(kube::describe(response));
    if (holds) return tell(holds);
    tell(failure(fmt::format("cannot get ResourceClaim {}/{}: {}", namespace_name, name, holds.error())));
  };
  gateway_.send({.path = claims.path(namespace_name, name)}, kube::Lane::urgent, std::move(done));
}

void Lookups::daemon_set_missing(const std::string& namespace_name, const std::string& name, Answer answer) {
  gateway_.send({.path = kube::daemon_sets.path(namespace_name, name), .accept = metadata_type}, kube::Lane::urgent,
                [namespace_name, name, tell = std::move(answer)](const kube::Response& response) {
                  if (response.ok()) return tell(false);
                  const kube::ApiError error = kube::error_of(response);
                  if (error.kind == kube::ApiError::Kind::not_found) return tell(true);
                  tell(failure(fmt::format("cannot get DaemonSet {}/{}: {}", namespace_name, name, error.message)));
                });
}

}  // namespace gpufleet::informers
