#include "rules/upgrade/state_machine.hpp"

#include <fmt/format.h>

#include <charconv>

#include "rules/model/names.hpp"
#include "rules/model/upgrade_record.hpp"
#include "rules/upgrade/eviction.hpp"
#include "rules/upgrade/need.hpp"
#include "rules/upgrade/node_labels.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;
using State = UpgradeState;

constexpr int most_restarts = 10;
constexpr const char* awaiting_new_pod = "waiting for the new driver pod to become ready";

Duration eviction_retry_delay(int failures) {
  return std::min<Duration>(10min, 30s * (1 << std::clamp(failures - 1, 0, 8)));
}

/// Stored times have whole seconds. Rounding up never shortens a timeout.
WallTime stamp(WallTime now) {
  return std::chrono::ceil<std::chrono::seconds>(now);
}

const DriverView& driver_or_defaults(const Assignment& assignment) {
  static const DriverView defaults;
  return assignment.driver ? *assignment.driver : defaults;
}

/// One pass over the states. Each state's method returns the next state, or its own to wait there.
class UpgradeStateMachine {
 public:
  UpgradeStateMachine(NodeStep& step, const NodeFacts& facts, const NodeContext& context, UpgradeRecord record)
      : step_(step),
        edit_(step.edit),
        facts_(facts),
        assignment_(facts.assignment),
        context_(context),
        driver_(driver_or_defaults(facts.assignment)),
        pod_(driver_pod(facts)),
        need_(pod_need(facts)),
        record_(std::move(record)) {}

  void run() {
    if (!assignment_.leave_unchanged) {
      record_.owner = assignment_.owner;
      record_.pool = assignment_.pool ? assignment_.pool->label : "";
    }
    if (has_live_pod() && pod_->scheduled && pod_->uid != record_.replacing)
      keep_pool_labels(edit_, assignment_, *pod_);
    // Bounded, so that a mistake in a rule cannot hang the actor.
    for (std::size_t turn = 0; turn < upgrade_state_names.size() && in_flight(edit_.state()); ++turn) {
      const State next = advance(edit_.state());
      if (next == edit_.state()) break;
      enter(next);
    }
    if (!in_flight(edit_.state())) {
      edit_.set_annotation(annotation::upgrade, "");
    } else if (record_ != upgrade_record_of(*facts_.node)) {
      edit_.set_annotation(annotation::upgrade, record_.text());
    }
    edit_.set_annotation(annotation::retry, "");
  }

 private:
  State advance(State state) {
    switch (state) {
      case State::wait_for_jobs:
      case State::pod_deletion:
      case State::drain:
        return clear_workloads(state);
      case State::pod_restart:
        return restart();
      case State::validation:
        return validate();
      case State::uncordon:
        return release();
      case State::failed:
        return recover();
      default:
        return take_over_cordon();
    }
  }

  void enter(State state) {
    edit_.set_state(state);
    edit_.set_annotation(annotation::wait_started, "");
    edit_.set_annotation(annotation::validation_started, "");
    record_.since = stamp(context_.now);
    record_.held = false;
    if (state == State::failed) return;
    record_.failure = UpgradeRecord::Failure::none;
    edit_.set_reason("");
  }

  void restart_clock() {
    record_.since = stamp(context_.now);
    record_.held = false;
    edit_.set_reason("");
  }

  /// Only upstream leaves a node here. It records a cordon when it queues a node, so one since then is not its own.
  State take_over_cordon() {
    if (edit_.unschedulable()) edit_.set_annotation(annotation::cordoned_before, "true");
    return State::wait_for_jobs;
  }

  State clear_workloads(State state) {
    const bool asked = record_.mode == UpgradeRecord::Mode::requested || waits_for_safe_load();
    if (has_no_target() || is_driverless() || (!asked && has_arrived())) return State::pod_restart;
    cordon();
    if (need_ == Need::unknown && has_live_pod() && !is_stale()) {  // the need may be going away
      record_.held = true;
      edit_.set_reason(why_undecided(facts_));
      return state;
    }
    if (record_.held) restart_clock();
    if (!asked && is_stale() && can_restart_in_place(facts_)) return restart_in_place();
    if (target() != nullptr) note_attempt();
    return state == State::wait_for_jobs ? wait_for_jobs() : evict(state);
  }

  State wait_for_jobs() {
    const UpgradePolicy& policy = driver_.policy;
    if (!policy.wait_for) return State::pod_deletion;
    const auto* workloads = read(PodRead::after_cordon);
    if (workloads == nullptr) return State::wait_for_jobs;
    const auto jobs = jobs_to_wait_for(*workloads, *policy.wait_for);
    if (jobs.empty() || is_over(started(annotation::wait_started), policy.wait_timeout)) return State::pod_deletion;
    step_.follow = true;
    edit_.set_reason(fmt::format("waiting for {} to finish (waitForCompletion)", name_pods(jobs)));
    return State::wait_for_jobs;
  }

  State evict(State state) {
    const bool draining = state == State::drain;
    const UpgradePolicy& policy = driver_.policy;
    const auto* workloads = read(draining ? PodRead::for_drain : PodRead::after_cordon);
    if (workloads == nullptr) return state;
    const Clearance gpu_pods = gpu_pods_to_evict(*workloads, policy.pod_deletion);
    const Clearance clearance = draining ? pods_to_drain(*workloads, policy) : gpu_pods;
    if (clearance.pods.empty()) {
      if (!gpu_pods.pods.empty())
        return fail(UpgradeRecord::Failure::eviction,
                    fmt::format("the drain spares {}, on a GPU", name_pods(gpu_pods.pods)));
      record_.digest = {};
      return State::pod_restart;
    }
    const std::string waiting = context_.eviction_refusal.empty()
                                    ? fmt::format("waiting for {} to end", name_pods(clearance.pods))
                                    : context_.eviction_refusal;
    const Duration timeout = (draining ? policy.drain : policy.pod_deletion).timeout;
    if (!clearance.refusal.empty() || is_over(record_.since, timeout)) {
      if (!draining && policy.drain_enabled) return State::drain;
      return fail(UpgradeRecord::Failure::eviction,
                  !clearance.refusal.empty() ? clearance.refusal
                                             : fmt::format("after {}, {}", format_duration(timeout), waiting));
    }
    step_.follow = true;
    std::copy_if(clearance.pods.begin(), clearance.pods.end(), std::back_inserter(step_.evict),
                 [](const WorkloadPtr& pod) { return !pod->deleting; });
    // A pod that is merely about to be evicted is not worth a write.
    if (step_.evict.empty() || !context_.eviction_refusal.empty()) edit_.set_reason(waiting);
    return state;
  }

  State restart_in_place() {
    record_.mode = UpgradeRecord::Mode::in_place;
    record_.digest = pod_->digest;
    return State::pod_restart;
  }

  State restart_fully() {
    if (record_.mode == UpgradeRecord::Mode::in_place) record_.mode = UpgradeRecord::Mode::full;
    return State::wait_for_jobs;
  }

  State restart() {
    if (!has_no_target() && (is_stale() || lacks_pool_labels())) return replace_pod();
    if (record_.mode == UpgradeRecord::Mode::in_place && is_current() && !pod_->ready &&
        (pod_->digest != record_.digest || waits_for_safe_load())) {
      return restart_fully();  // it cannot load its modules until the workloads are gone
    }
    if (is_current()) accept_pod();
    if (has_arrived()) return State::validation;
    if (is_current() && pod_->restarts > most_restarts) {
      return fail(UpgradeRecord::Failure::restart,
                  fmt::format("driver pod {} has restarted {} times", pod_->name, pod_->restarts));
    }
    if (is_current() && !pod_->trouble.empty()) {
      edit_.set_reason(awaited_pod());
    } else if (edit_.annotation(annotation::reason).starts_with("cannot ")) {
      edit_.set_reason(awaiting_new_pod);  // that request has gone through since
    }
    return await_restart(awaited_pod());
  }

  /// The pod may be of a newer template than the one that it was restarted for. A failure is then that template's.
  void accept_pod() {
    edit_.set_annotation(annotation::safe_load, "");
    if (target() != nullptr && note_attempt()) record_.since = stamp(context_.now);
  }

  State await_restart(const std::string& awaited) {
    const Duration timeout = driver_.limits.restart_timeout;
    if (!is_over(record_.since, timeout)) return State::pod_restart;
    return fail(UpgradeRecord::Failure::restart, fmt::format("after {}, {}", format_duration(timeout), awaited));
  }

  /// The one place where a running driver is taken off a node.
  State replace_pod() {
    if (is_driverless()) {
      set_pool_labels(edit_, assignment_);
      return State::validation;
    }
    if (!edit_.unschedulable() && record_.mode != UpgradeRecord::Mode::in_place) return State::wait_for_jobs;
    cordon();
    const bool in_place = is_stale() && can_restart_in_place(facts_);
    if (record_.mode == UpgradeRecord::Mode::in_place) {
      if (!in_place || pod_->digest != record_.digest) return restart_fully();
    } else {
      // The state alone is no proof: upstream restarts in place from it, and an administrator may have uncordoned.
      const auto* workloads = read(PodRead::after_cordon);
      if (workloads == nullptr) return State::pod_restart;
      if (!gpu_pods_to_evict(*workloads, {}).pods.empty()) {
        if (!in_place) return State::pod_deletion;
        restart_in_place();
      }
    }
    step_.in_place = record_.mode == UpgradeRecord::Mode::in_place;
    if (has_live_pod() && !has_pool_labels(edit_, assignment_)) record_.replacing = pod_->uid;
    set_pool_labels(edit_, assignment_);
    if (note_attempt()) record_.since = stamp(context_.now);
    if (is_stale()) step_.delete_pod = pod_;
    if (is_stale() && !context_.deletion_error.empty()) {
      edit_.set_reason(context_.deletion_error);
      return await_restart(context_.deletion_error);
    }
    // A leader that ended before it could delete the pod has left no failure of the driver's.
    if (is_stale() && is_over(record_.since, driver_.limits.restart_timeout)) record_.since = stamp(context_.now);
    edit_.set_reason(awaiting_new_pod);
    return await_restart(awaited_pod());
  }

  State validate() {
    if (!has_no_target() && is_stale()) return State::pod_restart;
    if (is_current()) accept_pod();
    const std::optional<std::string> lack = unvalidated();
    if (lack && lack->empty()) return State::uncordon;
    const Duration timeout = driver_.limits.validation_timeout;
    if (!lack) return State::validation;
    if (is_over(started(annotation::validation_started), timeout)) {
      return fail(UpgradeRecord::Failure::validation, fmt::format("after {}, {}", format_duration(timeout), *lack));
    }
    edit_.set_reason(*lack);
    return State::validation;
  }

  /// What keeps the node from service: empty if nothing, and unset if that is not yet known.
  std::optional<std::string> unvalidated() {
    if (!has_arrived()) return awaited_pod();
    if (has_no_target() || !assignment_.pool) return "";
    const bool validated = std::any_of(facts_.pods.begin(), facts_.pods.end(), [](const PodPtr& pod) {
      return pod->role == Pod::Role::validator && pod->ready && !pod->deleting;
    });
    if (assignment_.has_validator && !validated) return fmt::format("waiting for a ready {} pod", validator_app);
    if (driver_.limits.validation.empty()) return "";
    step_.read = PodRead::fresh;
    if (!context_.read_error.empty()) return read_failure();
    if (context_.workloads == nullptr) return std::nullopt;
    for (const Selector& selector : driver_.limits.validation) {
      const auto passes = [&](const WorkloadPtr& pod) {
        return pod->ready && !pod->deleting && selector.matches(pod->labels);
      };
      step_.follow = std::none_of(context_.workloads->begin(), context_.workloads->end(), passes);
      if (step_.follow) return fmt::format("waiting for a ready pod that matches {}", selector.text());
    }
    return "";
  }

  State release() {
    if (edit_.annotation(annotation::cordoned_before) != "true") edit_.set_unschedulable(false);
    edit_.set_annotation(annotation::cordoned_before, "");
    const bool served = !has_no_target() && assignment_.pool;
    const char* manner =
        record_.mode == UpgradeRecord::Mode::in_place ? "restarted in place, with no eviction" : "is ready";
    step_.event = served && pod_
                      ? Event{false, "DriverUpgraded", fmt::format("driver {} {}", pod_->image, manner)}
                      : Event{false, "DriverUpgradeEnded", "no driver is to be installed on the node any more"};
    return served && driver_.policy.auto_upgrade ? State::done : State::none;
  }

  State recover() {
    const bool blocked = record_.failure == UpgradeRecord::Failure::eviction;
    const bool owes_eviction =
        blocked && !has_no_target() && (record_.mode == UpgradeRecord::Mode::requested || waits_for_safe_load());
    if (!owes_eviction && has_arrived() && unvalidated() == "") return State::uncordon;
    if (has_no_target() || facts_.node->labels.is_true(label::upgrade_skip)) return State::failed;
    if (assignment_.pool && target() == nullptr) {
      // The DaemonSet waits for this node's workloads to go, as no pod of the old digest is coming.
      const bool in_the_way = assignment_.pool->digest_pending && is_exposed(record_, facts_.pods);
      const bool go =
          in_the_way && (!blocked || is_over(record_.since, eviction_retry_delay(record_.failed_evictions)));
      return go ? restart_fully() : State::failed;
    }
    // Upstream records no attempt, and fails a node only on a pod that was current then.
    const bool new_template = record_.attempt.empty() ? is_stale() && !blocked : record_.attempt != wanted_template();
    const bool retry = !edit_.annotation(annotation::retry).empty();
    const bool requested = edit_.annotation(annotation::upgrade_requested) == "true";
    const bool due = blocked && is_over(record_.since, eviction_retry_delay(record_.failed_evictions));
    if (!new_template && !retry && !requested && !due) return State::failed;
    if (retry && is_current() && !pod_->ready) record_.replacing = pod_->uid;  // a new pod starts a new restart count
    if (requested) record_.mode = UpgradeRecord::Mode::requested;
    edit_.set_annotation(annotation::upgrade_requested, "");
    edit_.set_annotation(annotation::retry, "");
    note_attempt();
    return restart_fully();
  }

  State fail(UpgradeRecord::Failure failure, const std::string& cause) {
    record_.failure = failure;
    record_.failed_evictions += failure == UpgradeRecord::Failure::eviction ? 1 : 0;
    edit_.set_reason(cause);
    step_.event = Event{true, "DriverUpgradeFailed", cause};
    return State::failed;
  }

  void cordon() {
    if (edit_.unschedulable()) return;
    edit_.set_unschedulable(true);
    edit_.set_annotation(annotation::cordoned_before, "");
  }

  /// The node's pods, or null until they have been read after a cordon that the server has confirmed.
  const std::vector<WorkloadPtr>* read(PodRead depth) {
    if (!facts_.node->unschedulable || !in_flight(facts_.node->upgrade_state())) {
      return nullptr;
    }
    step_.read = depth;
    if (!context_.read_error.empty()) edit_.set_reason(read_failure());
    return depth <= context_.workloads_read ? context_.workloads : nullptr;
  }

  /// The time in one of upstream's annotations, which is set to now if it holds none.
  WallTime started(const char* key) {
    const std::string_view text = edit_.annotation(key);
    std::uint32_t seconds = 0;
    if (std::from_chars(text.begin(), text.end(), seconds).ec == std::errc{})
      return WallTime(std::chrono::seconds(seconds));
    const WallTime now = stamp(context_.now);
    edit_.set_annotation(key, std::to_string(now.time_since_epoch() / 1s));
    return now;
  }

  /// Whether the time is up. If not, the node wakes when it is. Zero is no limit.
  bool is_over(WallTime start, Duration limit) {
    // What it waits for may have happened unseen, and a failure can halt or roll back the whole fleet.
    if (limit == Duration{} || !context_.watches_current) return false;
    if (context_.now >= start + limit) return true;
    step_.wake_at = start + limit;
    return false;
  }

  /// Returns whether the template is another than the last.
  bool note_attempt() {
    record_.spec_hash = driver_.spec_hash;
    const TemplateHash wanted = wanted_template();
    return std::exchange(record_.attempt, wanted) != wanted;
  }

  std::string read_failure() const { return "cannot list the node's pods: " + context_.read_error; }

  std::string awaited_pod() const {
    if (!pod_) return "waiting for a driver pod";
    if (pod_->deleting) return fmt::format("waiting for driver pod {} to end", pod_->name);
    if (!pod_->scheduled) return fmt::format("waiting for driver pod {} to be scheduled", pod_->name);
    if (need_ == Need::unknown) return "waiting for the driver's DaemonSet to take its template";
    return fmt::format("waiting for driver pod {} to become ready{}", pod_->name,
                       pod_->trouble.empty() ? "" : " (" + pod_->trouble + ")");
  }

  const Target* target() const {
    return assignment_.pool && assignment_.pool->target ? &*assignment_.pool->target : nullptr;
  }
  TemplateHash wanted_template() const { return target() != nullptr ? target()->facts.hash : "none"; }
  bool waits_for_safe_load() const { return !edit_.annotation(annotation::safe_load).empty(); }
  bool has_live_pod() const { return pod_ && !pod_->deleting; }
  /// Its driver was deleted, disabled or turned off while it was in flight.
  bool has_no_target() const {
    return assignment_.leave_unchanged || !assignment_.pool_problem.empty() || turned_off(facts_);
  }
  /// It has no driver and gets none, so there is nothing to clear its workloads for.
  bool is_driverless() const { return !pod_ && !assignment_.pool; }
  bool is_being_replaced() const { return has_live_pod() && pod_->uid == record_.replacing; }
  bool is_current() const { return has_live_pod() && need_ == Need::none && !is_being_replaced(); }
  bool is_stale() const {
    // An orphan goes even with no target: it may be what keeps the wanted DaemonSet from being created.
    if (is_being_replaced()) return target() != nullptr || !assignment_.pool || pod_->daemon_set_uid.empty();
    return has_live_pod() && need_ != Need::none && need_ != Need::unknown;
  }
  bool lacks_pool_labels() const {
    return !(has_live_pod() && pod_->scheduled) && !has_pool_labels(edit_, assignment_) &&
           (target() != nullptr || !assignment_.pool);
  }
  bool has_arrived() const {
    if (has_no_target()) return turned_off(facts_) || !pod_ || (pod_->ready && !pod_->deleting);
    if (!assignment_.pool) return !pod_ && has_pool_labels(edit_, assignment_);
    return is_current() && pod_->ready;
  }

  NodeStep& step_;
  NodeEdit& edit_;
  const NodeFacts& facts_;
  const Assignment& assignment_;
  const NodeContext& context_;
  const DriverView& driver_;
  const PodPtr pod_;
  const Need need_;
  UpgradeRecord record_;
};

}  // namespace

void admit(NodeStep& step, const NodeFacts& facts, const NodeContext& context) {
  NodeEdit& edit = step.edit;
  edit.set_annotation(annotation::upgrade_requested, "");
  edit.set_annotation(annotation::cordoned_before, facts.node->unschedulable ? "true" : "");
  edit.set_unschedulable(true);
  edit.set_state(State::wait_for_jobs);
  edit.set_reason("");
  const DriverView& driver = *facts.assignment.driver;
  const UpgradeRecord::Mode mode =
      asks_for_upgrade(*facts.node) ? UpgradeRecord::Mode::requested : UpgradeRecord::Mode::full;
  UpgradeStateMachine(step, facts, context,
                      {.slot = driver.id, .mode = mode, .since = stamp(context.now), .spec_hash = driver.spec_hash})
      .run();
}

void continue_upgrade(NodeStep& step, const NodeFacts& facts, const NodeContext& context) {
  // Upstream does not record why it admitted a node, so such a node goes through every state.
  UpgradeRecord inherited{.slot = driver_or_defaults(facts.assignment).id, .since = stamp(context.now)};
  const UpgradeRecord* stored = facts.node->annotations.upgrade_record();
  UpgradeStateMachine(step, facts, context, stored != nullptr ? *stored : inherited).run();
}

}  // namespace gpufleet::rules
