#include "rules/ownership/claims.hpp"

#include <fmt/format.h>

#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

/// With more keys than this in the selectors, it is quicker to go through the labels of the node.
constexpr std::size_t few_selector_keys = 32;

const char* reserved_key_in(const StringMap& selector) {
  for (const char* key : {label::owner, label::upstream_owner, label::pool}) {
    if (selector.contains(key)) return key;
  }
  return nullptr;
}

}  // namespace

Claims::Claims(const DriversInForce& drivers) {
  for (const auto& [id, position] : drivers.by_id()) set(position, &drivers[position]);
}

bool Claims::set(DriverIndex position, const DriverInForce* driver) {
  const bool known = claimants_.contains(position);
  if (driver == nullptr) {
    if (known) remove(position);
    return known;
  }
  const StringMap& selector = driver->driver.node_selector;
  const bool takes_nodes = driver->can_claim && reserved_key_in(selector) == nullptr;
  Claimant claimant{driver->driver.id, driver->driver.is_default, takes_nodes, selector};
  if (known && claimants_.at(position) == claimant) return false;
  if (known) remove(position);
  add(position, std::move(claimant));
  return true;
}

void Claims::add(DriverIndex position, Claimant claimant) {
  const StringMap& selector = claimant.selector;
  if (const char* key = reserved_key_in(selector)) reserved_keys_[claimant.name] = key;
  if (claimant.is_default) {
    defaults_[claimant.name] = position;
  } else if (claimant.takes_nodes && selector.empty()) {
    match_all_.push_back(position);
  } else if (claimant.takes_nodes) {
    // The pair that the fewest other selectors are filed under leaves a node the fewest to try.
    const auto rarest = std::min_element(selector.begin(), selector.end(), [&](const auto& a, const auto& b) {
      return filed_under(a.first, a.second).size() < filed_under(b.first, b.second).size();
    });
    by_label_[rarest->first][rarest->second].push_back(position);
  }
  claimants_[position] = std::move(claimant);
}

void Claims::remove(DriverIndex position) {
  const Claimant& claimant = claimants_.at(position);
  reserved_keys_.erase(claimant.name);
  defaults_.erase(claimant.name);
  std::erase(match_all_, position);
  for (const auto& [key, value] : claimant.selector) {
    auto& by_value = by_label_[key];
    std::erase(by_value[value], position);
    if (by_value[value].empty()) by_value.erase(value);
    if (by_value.empty()) by_label_.erase(key);
  }
  claimants_.erase(position);
}

const Claims::Claim& Claims::filed_under(std::string_view key, std::string_view value) const {
  static const Claim none;
  const auto by_value = by_label_.find(key);
  if (by_value == by_label_.end()) return none;
  const auto found = by_value->second.find(value);
  return found != by_value->second.end() ? found->second : none;
}

Claims::Claim Claims::claim(const Labels& labels) const {
  Claim claim = match_all_;
  const auto try_those_under = [&](std::string_view key, std::string_view value) {
    for (const DriverIndex position : filed_under(key, value)) {
      const StringMap& selector = claimants_.at(position).selector;
      if (selector.size() == 1 || labels.contains_all(selector)) claim.push_back(position);
    }
  };
  if (by_label_.size() > few_selector_keys) {
    for (const auto& [key, value] : labels.entries()) try_those_under(key, value);
  } else {
    for (const auto& [key, by_value] : by_label_) {
      if (const auto value = labels.find(key)) try_those_under(key, *value);
    }
  }
  std::sort(claim.begin(), claim.end(), [this](DriverIndex a, DriverIndex b) { return name(a) < name(b); });
  if (claim.empty() && defaults_.size() == 1) {
    const DriverIndex position = defaults_.begin()->second;
    const Claimant& fallback = claimants_.at(position);
    if (fallback.takes_nodes && labels.contains_all(fallback.selector)) claim.push_back(position);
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
  // Scripts that were written for the GPU Operator look for the first words of this message, and of that on defaults.
  return fmt::format("multiple NVIDIADrivers match the same node {}: {}", node, fmt::join(names, ", "));
}

OwnershipConflict Claims::conflict() const {
  OwnershipConflict conflict;
  const auto blame = [&](const std::string& driver, const std::string& message, OwnershipConflict::Freeze freeze) {
    conflict.involved.emplace(driver, message);
    if (conflict.message.empty()) conflict.message = message;
    conflict.freeze = std::max(conflict.freeze, freeze);
  };
  for (const auto& [driver, key] : reserved_keys_) {
    blame(driver,
          fmt::format("the nodeSelector of NVIDIADriver {} names {}, which only gpufleet may select on", driver, key),
          OwnershipConflict::Freeze::all_owners);
  }
  if (defaults_.size() > 1) {
    std::vector<std::string_view> names;
    for (const auto& [driver, position] : defaults_) names.emplace_back(driver);
    const auto message = fmt::format("multiple default NVIDIADrivers found: {}", fmt::join(names, ", "));
    for (const auto& [driver, position] : defaults_) blame(driver, message, OwnershipConflict::Freeze::all_owners);
  }
  if (conflict.message.empty() && !conflicts_.empty()) conflict.message = describe_conflict(conflicts_.begin()->first);
  for (const auto& [position, nodes] : conflicts_of_) {
    blame(name(position), describe_conflict(*nodes.begin()), OwnershipConflict::Freeze::existing_owners);
  }
  return conflict;
}

}  // namespace gpufleet::rules
