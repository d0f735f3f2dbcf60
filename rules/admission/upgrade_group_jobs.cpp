#include "rules/admission/steering_mode.hpp"
#include "rules/admission/upgrade_group.hpp"

namespace gpufleet::rules::admission {
namespace {

using Mode = Steering::Mode;

Duration pace_of(const DriverState& driver) {
  return rollout::pace_of(driver.progress(), driver.policies.front()->policy);
}

/// A notice may run during a soak, or while a window is closed, if that ends before the notice does.
bool opens_within(const Answers& shut, WallTime time) {
  return std::all_of(shut.begin(), shut.end(),
                     [&](const Answer& answer) { return answer.hold.until && *answer.hold.until <= time; });
}

}  // namespace

std::vector<DriverState*> UpgradeGroup::drivers_with_job_rules() {
  std::vector<DriverState*> found;
  for (const std::string& id : active_) {
    if (DriverState& driver = drivers_.at(id); driver.job_rules != JobRules{}) found.push_back(&driver);
  }
  return found;
}

void UpgradeGroup::prepare_jobs(const std::vector<DriverState*>& drivers, const Moment& moment, Decisions& decisions) {
  if (!moment.jobs_known) return;
  jobs_.update(drivers, all_gates(), moment.now);
  for (DriverState* driver : drivers) {
    if (driver->job_rules.policy.empty()) continue;
    const Answers shut = shut_rollout_gates(*driver, all_gates(), moment);
    const Duration notice = driver->job_rules.notice;
    if (!driver->jobs.unnotified.empty() && opens_within(shut, moment.now + notice))
      jobs_.give_notices(*driver, pace_of(*driver), all_gates(), moment.now);
    for (const Answer& answer : shut) {
      if (const auto& until = answer.hold.until; until && *until - notice > moment.now)
        decisions.wake_by(*until - notice);
    }
    driver->steering.set_mode(steering_mode(*driver, drivers, shut, all_gates(), moment), driver->budget, moment.now);
    // If no node has to be closed first, the jobs need not wait for another decision.
    if (driver->steering.is_closing(moment.now)) steer(*driver, moment.now, decisions);
  }
  decisions.wake_by(jobs_.wake());
}

void UpgradeGroup::give_verdicts(Decisions& decisions) {
  for (const auto& [group, evict] : std::exchange(admission_.verdicts, {})) {
    if (!jobs_.note_verdict(*group, evict)) continue;
    WallTime newest;
    for (const JobGroup::Job& job : group->jobs) {
      for (const WorkloadPtr& pod : pods_.of_same_job(job.pod)) newest = std::max(newest, pod->created);
    }
    for (const JobGroup::Member& member : group->members) {
      if (!member.entry->awaits_verdict()) continue;
      JobVerdict verdict{.evict = evict, .newest_pod = newest};
      for (const WorkloadPtr& pod : pods_.on(member.node().name)) verdict.pods.insert(pod->uid);
      decisions.instructions.push_back({member.driver->view().id, member.node().uid, std::move(verdict)});
    }
  }
}

void UpgradeGroup::steer(DriverState& driver, WallTime now, Decisions& decisions) {
  const auto can_close = [&](const std::string& uid) { return could_start_when_free(driver, uid); };
  for (Steering::Change& change : driver.steering.changes(driver.budget, pods_, can_close, now))
    decisions.instructions.push_back({driver.view().id, std::move(change.uid), change.taint});
}

void UpgradeGroup::instruct_queued_nodes(const std::vector<DriverState*>& drivers, const Moment& moment,
                                         Decisions& decisions) {
  decisions.notices = jobs_.notices().take_writes();
  for (DriverState* driver : drivers) {
    const JobRules& rules = driver->job_rules;
    // Without its pods it is not known which node has fallen free, or has lost the pod of a DaemonSet.
    if (!moment.workloads_fresh && driver->steering.mode() >= Mode::close_full) {
      driver->steering.set_mode(Mode::prefer, driver->budget, moment.now);
      driver->steering.open_all();
    }
    if (!moment.watches_fresh || !driver->budget.complete()) continue;
    if (!rules.policy.empty() && (moment.jobs_known || driver->steering.mode() != Mode::off)) {
      steer(*driver, moment.now, decisions);
      decisions.wake_by(driver->steering.wake(moment.now));
    }
    if (!rules.pre_pull || rules.stopped || (!rules.policy.empty() && !moment.workloads_fresh)) continue;
    for (std::string& uid : driver->pulls.give_turns(driver->budget.slots_allowed()))
      decisions.instructions.push_back({driver->view().id, std::move(uid), MayPull{}});
  }
}

}  // namespace gpufleet::rules::admission
