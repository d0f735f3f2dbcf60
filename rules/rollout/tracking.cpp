#include "rules/rollout/tracking.hpp"

#include <fmt/format.h>

namespace gpufleet::rules::rollout {
namespace {

template <class Counts>
void adjust_count(Counts& counts, const std::string& key, int sign) {
  if ((counts[key] += sign) == 0) counts.erase(key);
}

/// Monitoring agents and the like are on every node, and are not evicted.
bool makes_busy(const Workload& pod) {
  return pod.uses_gpu && !pod.mirror && pod.controller_kind != "DaemonSet";
}

}  // namespace

StageInputs Track::inputs(WallTime now) const {
  return {governor->policy, mirror->driver(), mirror->budget().counts(), mirror->remaining(), mirror->failed(), now};
}

bool Track::halted() const {
  return record.halted_at > 0 && !mirror->driver().rolled_back;
}

void Governor::survey(WallTime now) {
  complete = true;
  std::int64_t nodes = 0;
  for (const auto& [driver, track] : tracks) {
    complete = complete && track.mirror->budget().complete();
    nodes += track.mirror->budget().counts().total;
  }
  unavailable_allowed.reset();
  if (policy.max_unavailable) unavailable_allowed = policy.max_unavailable->of(nodes);
  if (now >= window_read_at && now < window_changes.value_or(window_read_at + std::chrono::hours(24))) return;
  window_read_at = now;
  window_open = is_open(policy.windows, now);
  window_changes = next_change(policy.windows, now);
}

void Mirror::set_driver(const DriverViewPtr& driver, const std::vector<NodeEpoch>& expected) {
  if (budget_.driver() && budget_.driver()->spec_hash != driver->spec_hash) failed_.clear();
  budget_.set_driver(driver);
  for (const auto& node : expected) budget_.expect(node);
}

void Mirror::reindex(std::vector<Track*> tracks) {
  tracks_ = std::move(tracks);
  queue_ = cordoned_queue_ = {};
  remaining_ = 0;
  protected_.clear();
  refusing_pdbs_.clear();
  for (const auto& [uid, entry] : budget_.entries()) count(entry, +1);
}

template <class Edit>
void Mirror::change(const std::string& uid, Edit edit) {
  const auto& entries = budget_.entries();
  if (const auto before = entries.find(uid); before != entries.end()) count(before->second, -1);
  edit();
  if (const auto after = entries.find(uid); after != entries.end()) count(after->second, +1);
  if (remaining_ == 0) queue_.forget_begun();
}

void Mirror::record(const NodeReport& report, WallTime now) {
  follow_attempt(report, now);
  change(report.node->uid, [&] { budget_.record(report); });
}

void Mirror::forget(const NodeEpoch& node) {
  // A failure still counts when its node is deleted, or an autoscaler that replaces broken nodes would hide them all.
  attempts_.erase(node.uid);
  change(node.uid, [&] { budget_.forget(node); });
}

void Mirror::grant(const std::string& uid) {
  change(uid, [&] { budget_.grant(uid); });
}

void Mirror::revoke(const std::string& uid) {
  change(uid, [&] { budget_.revoke(uid); });
}

/// Only a node that was seen in flight for this revision counts as upgraded. One that joined has proved no upgrade.
void Mirror::follow_attempt(const NodeReport& report, WallTime now) {
  const std::string& uid = report.node->uid;
  const auto current = [&](const SpecHash& revision) {
    return report.member && !revision.empty() && revision == driver().spec_hash;
  };
  if (in_flight(report.state)) {
    const auto [attempt, added] = attempts_.try_emplace(uid);
    const bool known = budget_.entries().contains(uid);
    if (known && (added || attempt->second.spec_hash != report.spec_hash)) attempt->second.since = now;
    attempt->second.spec_hash = report.spec_hash;
    if (report.state == UpgradeState::failed && current(report.spec_hash)) failed_.insert(uid);
    return;
  }
  if (report.settled) failed_.erase(uid);
  const auto attempt = report.holds_slot ? attempts_.end() : attempts_.find(uid);
  if (attempt == attempts_.end()) return;
  const bool finished = report.settled || (report.state == UpgradeState::done && !report.wants_slot);
  if (finished && report.expected && current(attempt->second.spec_hash)) {
    const auto since = attempt->second.since;
    for (Track* track : tracks_) count_upgrade(track->record, since ? std::optional(now - *since) : std::nullopt, now);
  }
  attempts_.erase(attempt);
}

Queue::Domains Mirror::domains_of(const Node& node) const {
  Queue::Domains domains;
  for (const Track* track : tracks_) {
    if (const auto& topology = track->governor->policy.topology) domains.emplace_back(node.labels.get(topology->key));
  }
  return domains;
}

void Mirror::count(const UpgradeBudget::Entry& entry, int sign) {
  const NodeReport& report = entry.report;
  const Node& node = *report.node;
  const bool occupies = entry.uses_slot();
  const bool due = entry.holds_slot() || report.wants_slot || report.state == UpgradeState::required;
  if (report.member && report.expected && due) remaining_ += sign;
  if (!report.blocking_pdb.empty()) adjust_count(refusing_pdbs_, report.blocking_pdb, sign);
  for (const Track* track : tracks_) {
    Governor& governor = *track->governor;
    const auto& topology = governor.policy.topology;
    if (governor.policy.max_unavailable && entry.unavailable()) adjust_count(governor.unavailable, node.uid, sign);
    if (governor.policy.max_unavailable && occupies) adjust_count(governor.slots, node.uid, sign);
    if (topology && occupies) adjust_count(governor.domains, std::string(node.labels.get(topology->key)), sign);
  }
  if (occupies && sign > 0) queue_.begin(domains_of(node));
  if (entry.waits()) count_waiting(node, sign);
}

void Mirror::count_waiting(const Node& node, int sign) {
  static const PodsByNode::mapped_type no_pods;
  const auto found = workloads_->find(node.name);
  const auto& pods = found == workloads_->end() ? no_pods : found->second;
  Queue::Place place{false, node.name, node.uid};
  std::string protection;
  for (Track* track : tracks_) {
    const Policy& policy = track->governor->policy;
    const Workload* protector = nullptr;
    for (const auto& [uid, pod] : pods) {
      place.busy = place.busy || (policy.idle_first && makes_busy(*pod));
      if (protector == nullptr && policy.protect && policy.protect->matches(pod->labels)) protector = pod.get();
    }
    if (protector == nullptr) continue;
    track->protected_nodes += sign;
    protection = fmt::format("waiting for RolloutPolicy {} ({}): pod {}/{} is protected", policy.name(),
                             reason::protected_workload, protector->namespace_name, protector->name);
  }
  const auto domains = domains_of(node);
  if (sign < 0) {
    protected_.erase(node.uid);
    queue_.erase(domains, place);
    cordoned_queue_.erase(domains, place);
  } else if (!protection.empty()) {
    protected_[node.uid] = protection;
  } else {
    queue_.insert(domains, place);
    if (node.unschedulable) cordoned_queue_.insert(domains, place);
  }
}

void Mirror::count_if_queued(const std::string& node_name, int sign) {
  const auto& queued = budget_.queue();
  for (auto it = queued.lower_bound({node_name, ""}); it != queued.end() && it->first == node_name; ++it) {
    count_waiting(*budget_.entries().at(it->second).report.node, sign);
  }
}

const NodeReport* Mirror::first(bool only_cordoned) const {
  std::vector<DomainLimit> limits;
  for (const Track* track : tracks_) {
    const Governor& governor = *track->governor;
    if (governor.policy.topology) limits.push_back({&governor.domains, governor.policy.topology->max_domains});
  }
  const auto* place = (only_cordoned ? cordoned_queue_ : queue_).first(limits);
  return place == nullptr ? nullptr : &budget_.entries().at(place->uid).report;
}

}  // namespace gpufleet::rules::rollout
