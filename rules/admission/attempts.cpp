#include "rules/admission/attempts.hpp"

#include <utility>

namespace gpufleet::rules::admission {

void Attempts::set_spec(const SpecHash& spec_hash) {
  if (std::exchange(spec_hash_, spec_hash) != spec_hash) failed_.clear();
}

std::optional<Attempts::Finished> Attempts::record(const NodeReport& report, bool reported_before, WallTime now) {
  const std::string& uid = report.node->uid;
  const auto is_current = [&](const SpecHash& tried) { return report.member && !tried.empty() && tried == spec_hash_; };
  if (in_flight(report.state)) {
    const auto [place, added] = under_way_.try_emplace(uid);
    Attempt& attempt = place->second;
    if (reported_before && (added || attempt.spec_hash != report.spec_hash)) attempt.since = now;
    attempt.spec_hash = report.spec_hash;
    if (report.state == UpgradeState::failed && is_current(report.spec_hash)) failed_.insert(uid);
    return std::nullopt;
  }
  if (report.settled) failed_.erase(uid);
  if (report.holds_slot) return std::nullopt;
  const auto ended = under_way_.extract(uid);
  const bool finished = report.settled || (report.state == UpgradeState::done && !report.wants_slot);
  if (!ended || !finished || !report.expected || !is_current(ended.mapped().spec_hash)) return std::nullopt;
  const auto since = ended.mapped().since;
  return Finished{since ? std::optional(now - *since) : std::nullopt};
}

}  // namespace gpufleet::rules::admission
