#include "rules/upgrade/slot_claim.hpp"

#include "rules/model/upgrade_record.hpp"

namespace gpufleet::rules {

void SlotClaim::receive_grant(const std::string& driver, bool current) {
  granted_ = current;
  if (current) slot_ = driver;
  granter_ = driver;
  owe(driver);
}

std::optional<SlotClaim::OpenWrite> SlotClaim::open(const NodeStep& step) {
  const OpenWrite earlier = open_write_.value_or(OpenWrite{});
  return std::exchange(open_write_, OpenWrite{.version = step.edit.version(),
                                              .takes_slot = earlier.takes_slot || in_flight(step.edit.state()),
                                              .in_place = earlier.in_place || step.in_place});
}

bool SlotClaim::has_open_write(const Node& node) {
  if (open_write_ && open_write_->version != node.version) open_write_.reset();
  return open_write_.has_value();
}

NodeReport SlotClaim::report(const NodeFacts& facts, const Activity& activity) {
  NodeReport report = report_of(facts);
  if (activity.blocking_pdb) blocking_pdb_ = *activity.blocking_pdb;
  if (report.holds_slot) {
    if (const auto* record = facts.node->annotations.upgrade_record()) slot_ = record->slot;
    report.blocking_pdb = blocking_pdb_;
  }
  report.holds_slot |= granted_ || (open_write_ && open_write_->takes_slot);
  report.exposed |= (open_write_ && open_write_->in_place) || (activity.deleting_pod && report.in_place);
  report.wants_slot &= !activity.backing_off;
  if (!report.holds_slot) slot_ = blocking_pdb_ = "";
  return report;
}

std::vector<SlotClaim::Notice> SlotClaim::notices(NodeReport report, const std::string& own_driver,
                                                  const std::function<bool(const std::string&)>& driver_exists) {
  for (const std::string* driver : {&own_driver, &std::as_const(slot_)}) {
    if (!driver->empty()) reported_.try_emplace(*driver);
  }
  const std::string granter = std::exchange(granter_, {});
  std::vector<Notice> news;
  for (auto place = reported_.begin(); place != reported_.end();) {
    auto& [driver, last] = *place;
    if (!driver_exists(driver) || (driver != own_driver && driver != slot_ && !report.exposed)) {
      news.push_back({driver, std::nullopt});
      place = reported_.erase(place);
      continue;
    }
    report.member = driver == own_driver;
    report.answers_grant = driver == granter;
    if (last != report) news.push_back({driver, last.emplace(report)});
    ++place;
  }
  return news;
}

std::vector<std::string> SlotClaim::drivers() const {
  std::vector<std::string> names;
  for (const auto& entry : reported_) names.push_back(entry.first);
  return names;
}

}  // namespace gpufleet::rules
