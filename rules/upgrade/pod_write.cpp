#include "rules/upgrade/pod_write.hpp"

#include <fmt/format.h>
#include "base/check.hpp"
#include "base/fingerprint.hpp"
#include "kube/model/timeout.hpp"
#include "rules/model/enum_names.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

constexpr std::chrono::seconds replacement_patience{20};
constexpr EnumNames<PodWrite::Action, 3> refusal_leads{{"cannot delete the driver pod",
                                                        "cannot let the driver pod start",
                                                        "cannot give the node a driver pod of an earlier template"}};

std::string refusal_lead(const PodWrite& write) {
  if (write.pod->role != Pod::Role::driver) return "cannot delete pod " + write.pod->name;
  return std::string(refusal_leads[write.action]);
}

/// The gated pod determines the name, so a request that is repeated makes no second pod.
std::string replacement_name(const Pod& gated) {
  constexpr std::size_t longest_prefix = 57;
  std::string prefix = gated.daemon_set.substr(0, longest_prefix);
  prefix.erase(prefix.find_last_not_of(".-") + 1);
  return fmt::format("{}-{}", prefix, fingerprint(gated.uid).substr(11));
}

/// If a replacement of this name were created after the write, or beside the pod that the write starts.
bool could_make_two_pods(const PodWrite& write, const std::string& late_name) {
  if (write.action == PodWrite::Action::remove) return write.pod->name == late_name;
  return write.action == PodWrite::Action::release || replacement_name(*write.pod) != late_name;
}

}  // namespace

PodWrite PodWrite::remove(PodPtr pod) {
  Json options = {{"preconditions", {{"uid", pod->uid}}}};
  return {Action::remove, std::move(pod), std::move(options)};
}

PodWrite PodWrite::remove_unready(PodPtr pod) {
  PodWrite write = remove(std::move(pod));
  write.body["preconditions"]["resourceVersion"] = std::to_string(write.pod->unready_version);
  write.may_lose_a_race = true;
  return write;
}

PodWrite PodWrite::release(PodPtr gated) {
  Json others = Json::array();
  for (const std::string& gate : gated->scheduling_gates) {
    if (gate != scheduling_gate) others.push_back({{"name", gate}});
  }
  Json patch = {{{"op", "test"}, {"path", "/metadata/uid"}, {"value", gated->uid}},
                {{"op", "add"}, {"path", "/spec/schedulingGates"}, {"value", std::move(others)}}};
  return {Action::release, std::move(gated), std::move(patch), /*may_lose_a_race=*/true};
}

PodWrite PodWrite::replace(PodPtr gated, const Object& controller_revision) {
  const Json& pod_template = at(controller_revision.body, {"data", "spec", "template"});
  Json metadata = at(pod_template, {"metadata"});
  metadata["name"] = replacement_name(*gated);
  metadata["labels"][label::revision_hash] = at(controller_revision.body, {"metadata", "labels", label::revision_hash});
  metadata["ownerReferences"] = Json::array({{{"apiVersion", "apps/v1"},
                                              {"kind", "DaemonSet"},
                                              {"name", gated->daemon_set},
                                              {"uid", gated->daemon_set_uid},
                                              {"controller", true}}});
  Json spec = at(pod_template, {"spec"});
  spec["nodeName"] = gated->node;
  // A pod that has a node may have no gate. The kubelet would refuse it over a selector that has been replaced since.
  spec.erase("schedulingGates");
  spec.erase("nodeSelector");
  for (const Toleration& added : daemon_set_tolerations()) {
    spec["tolerations"].push_back({{"key", added.key}, {"operator", "Exists"}, {"effect", added.effect}});
  }
  Json pod = {{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", std::move(metadata)}, {"spec", std::move(spec)}};
  return {Action::replace, std::move(gated), std::move(pod)};
}

bool PodWriter::begin(const PodWrite& write, bool holds_slot, SteadyTime now) {
  if (now < late_until_ && could_make_two_pods(write, *late_name_)) {
    repeat_at_ = late_until_;
    return false;
  }
  const bool is_due =
      write.pod->uid != done_uid_ && !(write.action == PodWrite::Action::replace && replacement_refused_);
  if (!is_due && now < repeat_at_) return false;
  write_ = std::make_unique<const PodWrite>(write);
  must_settle_ = holds_slot && write.action == PodWrite::Action::remove;
  return true;
}

bool PodWriter::answered(const std::optional<kube::ApiError>& error, SteadyTime now) {
  using Kind = kube::ApiError::Kind;
  check(write_ != nullptr, "an answer follows a write");
  const bool replaces = write_->action == PodWrite::Action::replace;
  const bool conflict = error && error->kind == Kind::conflict;
  // Otherwise a conflict means that the name belongs to another pod now, or that the replacement exists.
  const bool done = !error || (conflict && !write_->may_lose_a_race) || (error->kind == Kind::not_found && !replaces);
  if (done) {
    done_action_ = write_->action;
    done_uid_ = write_->pod->uid;
    repeat_at_ = replaces ? now + replacement_patience : now;
  }
  if (replaces && error && error->outcome_unknown()) {
    late_name_ = replacement_name(*write_->pod);
    late_until_ = now + kube::request_timeout;
  }
  // With no answer at all, the Node cannot be written either.
  const bool refused = !done && !conflict && error->answered();
  refusal_ = refused ? fmt::format("{}: {}", refusal_lead(*write_), error->message) : "";
  // This pause is not the node's own back-off, during which it could not ask for the slot that it now needs.
  replacement_refused_ = replaces && refused;
  if (replacement_refused_) {
    done_uid_.clear();
    repeat_at_ = now + replacement_patience;
  }
  outcome_unknown_ = must_settle_ && !done && (outcome_unknown_ || error->outcome_unknown());
  must_settle_ = outcome_unknown_;
  if (!must_settle_) write_.reset();
  return done || replacement_refused_;
}

void PodWriter::apply_to(std::vector<PodPtr>& pods) const {
  for (PodPtr& pod : pods) {
    if (pod->uid != done_uid_ || done_action_ == PodWrite::Action::replace) continue;
    auto marked = std::make_shared<Pod>(*pod);
    if (done_action_ == PodWrite::Action::remove) marked->deleting = true;
    if (done_action_ == PodWrite::Action::release) std::erase(marked->scheduling_gates, scheduling_gate);
    pod = std::move(marked);
  }
}

}  // namespace gpufleet::rules
