#include "rules/ownership/claims.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

const char* reserved_key_in(const StringMap& selector) {
  for (const char* key : {label::owner, label::upstream_owner, label::pool}) {
    if (selector.contains(key)) return key;
  }
  return nullptr;
}

}  // namespace

Claims::Claims(const DriversInForce& drivers) {
  std::map<std::pair<std::string, std::string>, int> uses;
  for (const DriverInForce& in_force : drivers) {
    const Driver& driver = in_force.driver;
    const bool takes_nodes = in_force.can_claim && reserved_key_in(driver.node_selector) == nullptr;
    claimants_.push_back({driver.id, driver.is_default, takes_nodes, driver.node_selector});
    for (const auto& [key, value] : driver.node_selector) ++uses[{key, value}];
  }
  for (DriverIndex position = 0; position < claimants_.size(); ++position) index(position, uses);
}

void Claims::index(DriverIndex position, const std::map<std::pair<std::string, std::string>, int>& uses) {
  const Claimant& claimant = claimants_[position];
  if (claimant.is_default) {
    defaults_.push_back(position);
  } else if (claimant.takes_nodes && claimant.selector.empty()) {
    match_all_.push_back(position);
  } else if (claimant.takes_nodes) {
    // The pair that the fewest other selectors share rules out the most nodes.
    const auto rarest = std::min_element(claimant.selector.begin(), claimant.selector.end(),
                                         [&](const auto& a, const auto& b) { return uses.at(a) < uses.at(b); });
    by_label_[rarest->first][rarest->second].push_back(position);
  }
}

Claims::Claim Claims::claim(const Labels& labels) const {
  Claim claim = match_all_;
  for (const auto& [key, by_value] : by_label_) {
    const auto value = labels.find(key);
    const auto candidates = value ? by_value.find(*value) : by_value.end();
    if (candidates == by_value.end()) continue;
    for (const DriverIndex position : candidates->second) {
      const StringMap& selector = claimants_[position].selector;
      if (selector.size() == 1 || labels.contains_all(selector)) claim.push_back(position);
    }
  }
  std::sort(claim.begin(), claim.end());
  if (claim.empty() && defaults_.size() == 1) {
    const Claimant& fallback = claimants_[defaults_.front()];
    if (fallback.takes_nodes && labels.contains_all(fallback.selector)) claim = defaults_;
  }
  return claim;
}

bool Claims::record(const std::string& node, const Claim& claim) {
  const auto known = conflicts_.find(node);
  if (known == conflicts_.end() ? claim.size() < 2 : known->second == claim) return false;
  if (known != conflicts_.end()) {
    for (const DriverIndex position : known->second) {
      conflicts_of_[position].erase(node);
      if (conflicts_of_[position].empty()) conflicts_of_.erase(position);
    }
    conflicts_.erase(known);
  }
  if (claim.size() > 1) {
    conflicts_[node] = claim;
    for (const DriverIndex position : claim) conflicts_of_[position].insert(node);
  }
  return true;
}

std::string Claims::describe_conflict(const std::string& node) const {
  std::vector<std::string_view> names;
  for (const DriverIndex position : conflicts_.at(node)) names.emplace_back(name(position));
  return fmt::format("node {} matches the nodeSelector of several NVIDIADrivers: {}", node, fmt::join(names, ", "));
}

OwnershipConflict Claims::conflict() const {
  OwnershipConflict conflict;
  const auto blame = [&](const std::string& driver, const std::string& message, OwnershipConflict::Freeze freeze) {
    conflict.involved.emplace(driver, message);
    if (conflict.message.empty()) conflict.message = message;
    conflict.freeze = std::max(conflict.freeze, freeze);
  };
  for (const Claimant& claimant : claimants_) {
    if (const char* key = reserved_key_in(claimant.selector)) {
      blame(claimant.name,
            fmt::format("the nodeSelector of NVIDIADriver {} names {}, which only gpufleet may select on",
                        claimant.name, key),
            OwnershipConflict::Freeze::all_owners);
    }
  }
  if (defaults_.size() > 1) {
    std::vector<std::string_view> names;
    for (const DriverIndex position : defaults_) names.emplace_back(name(position));
    const auto message = fmt::format("several NVIDIADrivers are the default: {}", fmt::join(names, ", "));
    for (const DriverIndex position : defaults_) blame(name(position), message, OwnershipConflict::Freeze::all_owners);
  }
  if (conflict.message.empty() && !conflicts_.empty()) conflict.message = describe_conflict(conflicts_.begin()->first);
  for (const auto& [position, nodes] : conflicts_of_) {
    blame(name(position), describe_conflict(*nodes.begin()), OwnershipConflict::Freeze::existing_owners);
  }
  return conflict;
}

}  // namespace gpufleet::rules
