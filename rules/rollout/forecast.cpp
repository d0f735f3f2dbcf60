#include "rules/rollout/forecast.hpp"

#include <algorithm>

#include "rules/model/names.hpp"
#include "rules/rollout/rollout.hpp"

namespace gpufleet::rules::rollout {
namespace {

/// Windows of several policies may never be open together.
constexpr int most_waits_for_a_batch = 500;

class Rehearsal {
 public:
  Rehearsal(std::vector<ObjectPtr> policies, const std::vector<ForecastDriver>& drivers,
            const std::vector<WorkloadPtr>& workloads, WallTime now)
      : policies_(std::move(policies)), now_(now) {
    for (const auto& it : drivers) drivers_.push_back({it.driver, {}});
    rollout_.set_inputs(policies_, drivers_);
    for (const auto& pod : workloads) rollout_.set_workload(pod, false);
    rollout_.set_workloads_fresh(true);
    for (const auto& it : drivers) {
      for (const auto& report : it.nodes) {
        rollout_.record(it.driver->id, report, now_);
        reports_[it.driver->id][report.node->uid] = report;
      }
    }
    decide();
    for (const auto& it : drivers) {
      for (const auto& report : it.nodes) {
        const bool stays_failed = report.state == UpgradeState::failed && report.spec_hash == it.driver->spec_hash;
        if (report.holds_slot && !stays_failed) finish(*it.driver, report.node->uid);
      }
    }
    rollout_.set_fresh(true);
  }

  Forecast run() {
    Forecast result;
    Batch batch;
    for (int waits = 0; waits < most_waits_for_a_batch;) {
      const Decisions decisions = decide();
      if (decisions.permits.empty()) {
        if (!wait(decisions.wake, batch.after)) break;
        ++waits;
        continue;
      }
      for (const auto& permit : decisions.permits) {
        batch.nodes[permit.driver].push_back(permit.node->name);
        const auto governed = std::find_if(drivers_.begin(), drivers_.end(),
                                           [&](const Governed& it) { return it.driver->id == permit.driver; });
        finish(*governed->driver, permit.node->uid);
      }
      result.batches.push_back(std::exchange(batch, {}));
      waits = 0;
    }
    decide();
    result.stuck = stuck();
    return result;
  }

 private:
  /// As the controller would once its status is stored.
  Decisions decide() {
    Decisions decisions = rollout_.decide(now_);
    if (!decisions.store_now) return decisions;
    for (const auto& policy : policies_) {
      if (const auto status = rollout_.status(policy->name, now_)) rollout_.set_stored(policy->name, *status);
    }
    const auto more = rollout_.decide(now_).permits;
    decisions.permits.insert(decisions.permits.end(), more.begin(), more.end());
    return decisions;
  }

  void finish(const DriverView& driver, const std::string& uid) {
    NodeReport& report = reports_[driver.id][uid];
    if (in_flight(report.state) && !report.node->annotations.is_true(annotation::cordoned_before)) {
      auto node = std::make_shared<Node>(*report.node);
      node->unschedulable = false;
      report.node = node;
    }
    report.state = UpgradeState::pod_restart;
    report.spec_hash = driver.spec_hash;
    report.holds_slot = report.answers_grant = true;
    report.wants_slot = false;
    report.blocking_pdb.clear();
    rollout_.record(driver.id, report, now_);
    report.state = UpgradeState::done;
    report.holds_slot = false;
    report.settled = true;
    rollout_.record(driver.id, report, now_);
  }

  /// Lets people act or else time pass, and notes what for. False if neither would help.
  bool wait(const std::optional<WallTime>& wake, std::vector<Block>& noted) {
    bool acted = false;
    bool timed = false;
    for (auto& policy : policies_) {
      const auto status = rollout_.status(policy->name, now_).value_or(PolicyStatus{});
      auto edited = std::make_shared<Object>(*policy);
      for (const auto& block : status.blocked_by) {
        if (block.reason == reason::paused) {
          edited->body["spec"]["paused"] = false;
        } else if (block.reason == reason::awaiting_approval) {
          edited->body["metadata"]["annotations"][approval_key(block.driver)] = status.driver(block.driver)->approval;
        } else if (block.reason == reason::soaking || block.reason == reason::outside_window) {
          timed = true;
        } else {
          continue;
        }
        if (std::find(noted.begin(), noted.end(), block) == noted.end()) noted.push_back(block);
      }
      acted = acted || edited->body != policy->body;
      policy = edited;
    }
    rollout_.set_inputs(policies_, drivers_);
    if (acted) return true;
    if (timed && wake) now_ = *wake;
    return timed && wake;
  }

  std::map<std::string, std::string> stuck() const {
    std::map<std::string, std::string> reasons;
    for (const auto& [driver, reports] : reports_) {
      const auto waiting = rollout_.waiting(driver, now_).value_or(Waiting{});
      for (const auto& [uid, report] : reports) {
        if (!report.member || !report.wants_slot) continue;
        const auto own = waiting.by_node.find(uid);
        reasons[report.node->name] = own == waiting.by_node.end() ? waiting.reason : own->second;
      }
    }
    return reasons;
  }

  std::vector<ObjectPtr> policies_;
  std::vector<Governed> drivers_;
  std::map<std::string, std::map<std::string, NodeReport>> reports_;  // by driver and UID
  Rollout rollout_;
  WallTime now_;
};

}  // namespace

Forecast forecast(const std::vector<ObjectPtr>& policies, const std::vector<ForecastDriver>& drivers,
                  const std::vector<WorkloadPtr>& workloads, WallTime now) {
  return Rehearsal(policies, drivers, workloads, now).run();
}

}  // namespace gpufleet::rules::rollout
