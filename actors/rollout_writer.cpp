#include "actors/rollout_writer.hpp"

#include "kube/model/resource.hpp"

namespace gpufleet::actors {
namespace {

/// The merge patch that turns `live` into exactly `wanted`.
Json replacing_patch(const Json& live, Json wanted) {
  if (!live.is_object() || !wanted.is_object()) return wanted;
  for (const auto& item : live.items()) wanted[item.key()] = replacing_patch(item.value(), wanted[item.key()]);
  return wanted;
}

}  // namespace

RolloutStatusWriter::RolloutStatusWriter(Self<RolloutActor> self, ContextPtr context, rules::ObjectPtr policy,
                                         std::function<void(const Json&)> changed)
    : self_(self),
      context_(std::move(context)),
      live_(std::move(policy)),
      watched_(live_),
      changed_(std::move(changed)),
      retry_(context_->transport) {}

bool RolloutStatusWriter::observe(const rules::ObjectPtr& policy) {
  watched_ = policy;
  return adopt(policy);
}

bool RolloutStatusWriter::adopt(const rules::ObjectPtr& policy) {
  if (policy->version <= live_->version) return false;
  live_ = policy;
  return true;
}

void RolloutStatusWriter::want(Json status) {
  wanted_ = std::move(status);
  write();
}

void RolloutStatusWriter::write() {
  if (adopt(watched_)) changed_(at(live_->body, {"status"}));
  const Json& stored = at(live_->body, {"status"});
  if (busy_ || retry_.is_set() || wanted_.is_null() || wanted_ == stored) return;
  if (wanted_ == accepted_.first && stored == accepted_.second) return;
  sent_ = wanted_;
  kube::Request request;
  request.method = "PATCH";
  request.path = rules::rollout_policies.path({}, live_->name) + "/status";
  request.content_type = kube::merge_patch_type;
  // The precondition keeps a write that was given up for lost from undoing a later one.
  request.body = to_text({{"metadata", {{"resourceVersion", std::to_string(live_->version)}}},
                          {"status", replacing_patch(stored, wanted_)}});
  busy_ = true;
  context_->gateway->send(std::move(request), kube::Lane::urgent,
                          self_.later([weak = weak_from_this()](const kube::Response& response) {
                            if (const auto writer = weak.lock()) writer->answered(response);
                          }));
}

void RolloutStatusWriter::answered(const kube::Response& response) {
  busy_ = false;
  const auto policy = response.ok() ? informers::decode_object(rules::rollout_policies, response.body)
                                    : Result<rules::ObjectPtr>(failure(kube::describe(response)));
  if (policy && (*policy)->uid == live_->uid) {
    failures_ = 0;
    accepted_ = {sent_, at((*policy)->body, {"status"})};
    adopt(*policy);
    changed_(at(live_->body, {"status"}));
    write();
    return;
  }
  // After a conflict the watch brings the newer policy, and after a 404 the news that it is gone.
  if (!policy && response.status != 409 && response.status != 404) {
    spdlog::warn("cannot write the status of RolloutPolicy {}: {}", live_->name, policy.error().message());
  }
  retry_.set(self_, back_off(context_->transport, ++failures_), [this] { write(); });
}

}  // namespace gpufleet::actors
