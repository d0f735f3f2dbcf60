#include "rules/admission/steering_mode.hpp"

#include "rules/admission/admit.hpp"

namespace gpufleet::rules::admission {
namespace {

/// Whether one of its nodes is about to be back in service. In a pause, one that waits for jobs goes no further.
bool frees_a_slot_soon(const DriverState* driver) {
  const NodeCounts& counts = driver->budget.counts();
  const std::int64_t waiting_for_jobs = driver->job_rules.stopped ? counts.in(UpgradeState::wait_for_jobs) : 0;
  return counts.slots_used > counts.in(UpgradeState::failed) + waiting_for_jobs;
}

bool some_notice_runs(const DriverState& driver) {
  return driver.candidates.held_for().contains(
      {driver.job_rules.policy, rollout::BlockReason::notice, Answer::Kind::blocked});
}

}  // namespace

Steering::Mode steering_mode(const DriverState& driver, const std::vector<DriverState*>& sharers, const Answers& shut,
                             const Gates& gates, const Moment& moment) {
  using Mode = Steering::Mode;
  const JobRules& rules = driver.job_rules;
  if (!rules.keeps_together || rules.halted) return Mode::off;
  const JobLine& line = driver.jobs;
  if (line.room.least() <= 0 || !driver.budget.refusing_pdbs().empty()) return Mode::prefer;
  const std::int64_t idle = driver.candidates.queue().size();
  const std::int64_t slots = driver.budget.slots_allowed();
  // Closing and opening each cost a write to every queued node, so it takes more to end it than to begin it.
  const bool is_closed = rules.may_evict && driver.steering.mode() == Mode::close_all;
  const bool jobs_are_next = rules.forced || (is_closed ? idle <= 2 * slots : idle < slots);
  // The evicted jobs wait for the nodes in flight.
  if (is_closed && jobs_are_next && frees_a_slot_soon(&driver)) return Mode::close_all;
  if (!shut.empty()) return Mode::prefer;
  if (!rules.may_evict) return Mode::close_full;
  // Each job that came during a notice would need one of its own, and so could hold its node past the deadline.
  if (line.begun_nodes > 0 || (rules.forced && some_notice_runs(driver))) return Mode::close_all;
  // The nodes that an evicted job has left are idle, and it must not restart there.
  const bool has_work = !line.ready.empty() || (is_closed && idle > 0);
  if (!jobs_are_next || !has_work) return Mode::close_full;
  const bool goes_soon =
      std::any_of(sharers.begin(), sharers.end(), frees_a_slot_soon) || could_start_more(driver, gates, moment);
  return goes_soon ? Mode::close_all : Mode::close_full;
}

bool could_start_when_free(const DriverState& driver, const std::string& uid) {
  const bool closes_all = driver.steering.mode() == Steering::Mode::close_all;
  const auto held = driver.candidates.held().find(uid);
  if (held == driver.candidates.held().end()) return closes_all;
  return (held->second.let_in || closes_all) && !held->second.has_own_fault();
}

}  // namespace gpufleet::rules::admission
