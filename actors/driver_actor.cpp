#include "actors/shell.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::actors {
namespace {

/// A change of state is written at once, and one of the counts alone at most this often.
constexpr std::chrono::seconds status_interval{3};

/// The only writer of the status of one NVIDIADriver or ClusterPolicy.
class DriverLogic {
 public:
  DriverLogic(Self<DriverActor> self, ContextPtr context, OwnershipActor ownership)
      : self_(self), context_(std::move(context)), ownership_(std::move(ownership)), alarm_(context_->transport) {}

  void on(Planned planned) {
    const std::vector<std::string> warned = std::move(plan_.warnings);
    plan_ = std::move(planned.plan);
    if (!stored_ || plan_.source->version >= stored_->version) stored_ = plan_.source;
    if (refused_version_ && refused_version_ != stored_->version) retry_at_ = {};
    for (const auto& warning : plan_.warnings) {
      if (std::find(warned.begin(), warned.end(), warning) == warned.end()) emit({true, "FieldHasNoEffect", warning});
    }
    assess();
  }

  void on(Progressed progressed) {
    progress_ = std::move(progressed.progress);
    if (plan_.source) assess();
  }

 private:
  SteadyTime now() const { return context_->transport.steady_now(); }
  kube::Resource resource() const { return plan_.source->kind; }

  void emit(const rules::Event& event) const {
    const kube::Resource kind = resource();
    context_->emit({std::string(kind.api_version), std::string(kind.kind), plan_.source->name, plan_.source->uid},
                   event);
  }

  void assess() {
    standing_ = rules::driver_status(plan_, progress_);
    if (!standing_) return;
    const bool ready = standing_->state == "ready";
    if (plan_.source->kind == rules::nvidia_drivers &&
        std::exchange(told_ready_, std::pair(plan_.view, ready)) != std::pair(plan_.view, ready)) {
      tell(ownership_, DriverReady{plan_.source->uid, ready});
    }
    if (plan_.view) context_->metrics.reconciled(plan_.view->id, ready, standing_->error);
    write();
  }

  void write() {
    if (busy_ || !standing_) return;
    const Json& live = at(stored_->body, {"status"});
    const bool same_spec = sent_ && written_generation_ == plan_.source->generation;
    const bool pressing = !same_spec || sent_->state != standing_->state || sent_->reason != standing_->reason;
    const SteadyTime due = pressing ? retry_at_ : std::max(retry_at_, written_at_ + status_interval);
    if (now() < due) {
      if (!alarm_.is_set() || pressing) alarm_.set(self_, due - now(), [this] { write(); });
      return;
    }
    Json status = rules::status_json(*standing_, *plan_.source, live, context_->operator_namespace,
                                     context_->transport.wall_now());
    // The second test ends a loop with a server that does not store what it is sent.
    if (rules::status_agrees(status, live) || (sent_ == standing_ && live == answered_ && !pressing)) return;
    send(std::move(status), standing_->error && to_text(live).find(to_text(standing_->message)) == std::string::npos);
  }

  void send(Json status, bool is_new_error) {
    busy_ = true;
    // Without the guard, a write that timed out could be applied later, over a newer status.
    const std::uint64_t version = stored_->version;
    const Json patch{{"metadata", {{"resourceVersion", std::to_string(version)}}}, {"status", std::move(status)}};
    const auto done = [this, version, standing = *standing_, generation = plan_.source->generation,
                       is_new_error](const kube::Response& response) {
      busy_ = false;
      refused_version_ = response.status == 409 ? std::optional(version) : std::nullopt;
      auto stored = response.ok() ? informers::decode_object(plan_.source->kind, response.body)
                                  : failure(kube::describe(response));
      if (stored) {
        if ((*stored)->version > stored_->version) stored_ = *stored;
        answered_ = at((*stored)->body, {"status"});
        written_generation_ = generation;
        on_written(standing, is_new_error);
      } else if (!refused_version_ || version == stored_->version) {
        if (failures_++ == 0 && !refused_version_ && response.status != 404 && response.status != 0) {
          spdlog::warn("{} {}: cannot write its status: {}", resource().kind, plan_.source->name,
                       stored.error().message());
        }
        retry_at_ = now() + back_off(context_->transport, failures_);
      }
      write();
    };
    context_->gateway->send({.method = "PATCH",
                             .path = resource().path({}, plan_.source->name) + "/status?fieldManager=gpufleet",
                             .body = to_text(patch),
                             .content_type = kube::merge_patch_type},
                            kube::Lane::urgent, self_.later(done));
  }

  void on_written(const rules::DriverStatus& standing, bool is_new_error) {
    if (is_new_error || !sent_ || sent_->state != standing.state) {
      spdlog::log(standing.error ? spdlog::level::warn : spdlog::level::info, "{} {}: {}: {}", resource().kind,
                  plan_.source->name, standing.state, standing.message);
    }
    if (is_new_error) emit({true, standing.reason, standing.message});
    sent_ = standing;
    written_at_ = now();
    failures_ = 0;
  }

  Self<DriverActor> self_;
  ContextPtr context_;
  OwnershipActor ownership_;
  rules::DriverFindings plan_;
  rules::Progress progress_;
  std::optional<rules::DriverStatus> standing_;
  std::optional<std::pair<rules::DriverViewPtr, bool>> told_ready_;

  rules::ObjectPtr stored_;  // the newer of the watch's and the last answer
  std::optional<rules::DriverStatus> sent_;
  Json answered_;
  std::optional<std::uint64_t> refused_version_;  // a newer one from the watch ends the back-off
  std::int64_t written_generation_ = 0;
  SteadyTime written_at_;
  bool busy_ = false;
  int failures_ = 0;
  SteadyTime retry_at_;
  Alarm alarm_;
};

}  // namespace

DriverActor spawn_driver(const ContextPtr& context, const OwnershipActor& ownership) {
  return spawn_shell<DriverLogic, DriverActor>(context->system, OnFault::carry_on, context, ownership);
}

}  // namespace gpufleet::actors
