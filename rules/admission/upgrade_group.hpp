#pragma once

#include "base/check.hpp"
#include "rules/admission/admit.hpp"
#include "rules/admission/job_queue.hpp"
#include "rules/upgrade/instructions.hpp"

namespace gpufleet::rules::admission {

/// What has changed for a group. It is applied as a whole, since a new policy's status names its drivers.
struct GroupChange {
  struct Driver {
    DriverViewPtr view;
    std::vector<NodeEpoch> expected;         // nodes that are about to report
    std::optional<std::string> untold_from;  // so are some from this name on, which it counts already: see Batching
  };
  std::optional<std::vector<ObjectPtr>> policies;  // all of them, if any has changed
  std::vector<Driver> drivers;                     // those that are new or changed, or that expect nodes
  std::vector<std::string> removed;
  bool daemon_set_edited = false;  // one that is no driver's, which may now need to place pods on any node
};

struct Decisions {
  struct PolicyEvent {
    ObjectPtr policy;
    Event event;
    std::vector<std::string> drivers;  // whose history it belongs in
  };
  struct Instructed {
    std::string driver;
    std::string uid;
    Instruction instruction;
  };
  std::vector<Admitted> admitted;
  std::vector<Instructed> instructions;
  std::vector<NoticeWrite> notices;
  std::map<std::string, std::vector<std::string>> held_changed;  // by driver: see Candidates::take_changed
  std::vector<DriverViewPtr> roll_backs;
  std::vector<PolicyEvent> events;
  std::set<std::string> to_store;  // policies whose status lacks what a new leader would need, each named once for it
  std::optional<WallTime> wake;    // decide again then, even if nothing happens

  void wake_by(const std::optional<WallTime>& time) {
    if (time && (!wake || *time < *wake)) wake = time;
  }
};

/// How a policy's health query has ended.
struct QueryAnswer {
  WallTime asked;
  Result<std::set<std::string>> nodes;
};

/// Some drivers and the RolloutPolicies over them, as one upgrade actor keeps them. It is told what happens, keeps the
/// counts that `admit` reads, and takes each rollout through its stages.
/// Only a change of a policy's spec costs a pass over all nodes, and a driver with nothing to do costs nothing.
class UpgradeGroup {
 public:
  UpgradeGroup();
  UpgradeGroup(const UpgradeGroup&) = delete;
  UpgradeGroup& operator=(const UpgradeGroup&) = delete;

  /// A policy that is new to it goes on from its status.
  void apply(const GroupChange& change);
  void record(const std::string& driver, const NodeReport& report, WallTime now);
  void forget(const std::string& driver, const NodeEpoch& node);
  void set_watches_fresh(bool fresh) { watches_fresh_ = fresh; }
  /// The server has this status.
  void set_stored(const std::string& policy, const rollout::PolicyStatus& status);

  /// Unset if no policy needs the pods of the fleet.
  std::optional<WorkloadFilter> workload_filter() const;
  void set_workload(const WorkloadPtr& pod, bool gone);
  void set_workloads_fresh(bool fresh);
  /// Forgets all pods, until they are listed again.
  void drop_workloads();

  /// Returns an Event for that pod, if one is due.
  std::optional<Event> notice_answered(const NoticeWrite& write, const std::optional<kube::ApiError>& error,
                                       WallTime now);

  /// After an error, the nodes of the last answer stay named.
  void set_query_answer(const std::string& policy, const QueryAnswer& answer);
  const std::map<std::string, PolicyState>& policies() const { return policies_; }

  /// Each node that it admits counts as holding a slot until it answers.
  Decisions decide(WallTime now);

  const Drivers& drivers() const { return drivers_; }
  const JobQueue& jobs() const { return jobs_; }
  /// Those that the next decision looks at: they have had news, or have a rollout that is under way, halted or not
  /// stored.
  std::vector<const DriverState*> active_drivers() const;
  bool is_at_rest() const { return active_.empty(); }
  // These two are for just after `decide`.
  const Admission& last_admission() const { return admission_; }
  /// Unset while nodes have yet to report.
  std::optional<rollout::PolicyStatus> status(const std::string& policy, WallTime now) const;

 private:
  bool set_policies(const std::vector<ObjectPtr>& policies);
  void recount();
  void cover(const std::string& id, DriverState& driver);
  void remove(const std::string& id);
  void follow_spec(DriverState& driver);
  template <class Edit>
  void change_node(DriverState& driver, const std::string& uid, Edit edit);
  void count(DriverState& driver, const UpgradeBudget::Entry& entry, int sign);
  void add_candidate(DriverState& driver, const NodeReport& report);
  template <class Edit>
  void change_all_nodes(DriverState& driver, Edit edit);
  void look_again_at(const std::string& node);
  // In upgrade_group_decide.cpp.
  static Decisions::PolicyEvent pause_event(const PolicyState& state, bool paused);
  void announce_edits(PolicyState& state, Decisions& decisions) const;
  void advance_rollout(PolicyState& under, DriverState& driver, WallTime now, Decisions& decisions);
  void follow_job_rules(DriverState& driver);
  // In upgrade_group_jobs.cpp.
  /// Those of the active drivers whose policies follow jobs or pull ahead.
  std::vector<DriverState*> drivers_with_job_rules();
  void prepare_jobs(const std::vector<DriverState*>& drivers, const Moment& moment, Decisions& decisions);
  void steer(DriverState& driver, WallTime now, Decisions& decisions);
  void give_verdicts(Decisions& decisions);
  void instruct_queued_nodes(const std::vector<DriverState*>& drivers, const Moment& moment, Decisions& decisions);

  std::map<std::string, PolicyState> policies_;       // by name
  std::vector<Decisions::PolicyEvent> ended_pauses_;  // of deleted policies, until the next decision
  PolicyState no_policy_;
  Drivers drivers_;
  std::set<std::string> active_;  // ids
  FleetPods pods_;
  JobQueue jobs_{pods_};
  bool watches_fresh_ = false;
  Admission admission_;
};

template <class Edit>
void UpgradeGroup::change_node(DriverState& driver, const std::string& uid, Edit edit) {
  active_.insert(driver.view().id);
  if (const auto* before = driver.budget.find(uid)) count(driver, *before, -1);
  edit();
  if (const auto* after = driver.budget.find(uid)) count(driver, *after, +1);
  if (driver.budget.remaining() == 0) driver.candidates.forget_begun();
  check(driver.candidates.queue().size() + std::ssize(driver.candidates.held()) + driver.candidates.for_later() ==
            driver.budget.counts().waiting,
        "the candidates are the nodes that wait");
}

template <class Edit>
void UpgradeGroup::change_all_nodes(DriverState& driver, Edit edit) {
  for (const auto& [uid, entry] : driver.budget.entries()) count(driver, entry, -1);
  edit();
  for (const auto& [uid, entry] : driver.budget.entries()) count(driver, entry, +1);
}

}  // namespace gpufleet::rules::admission
