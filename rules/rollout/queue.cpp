#include "rules/rollout/queue.hpp"

#include <algorithm>
#include <utility>

namespace gpufleet::rules::rollout {
namespace {

bool within_domain_limits(const Queue::Domains& domains, const std::vector<DomainLimit>& limits) {
  for (std::size_t index = 0; index < limits.size(); ++index) {
    if (limits[index].full() && !limits[index].active->contains(domains[index])) return false;
  }
  return true;
}

}  // namespace

Queue::Rank Queue::rank(const Domains& domains) const {
  return {!begun_.contains(domains), groups_.at(domains).busy, domains};
}

void Queue::list(const Domains& domains) {
  if (!groups_.contains(domains)) return;
  const Rank key = rank(domains);
  ranking_.insert(key);
  for (std::size_t index = 0; index < domains.size(); ++index) by_domain_[{index, domains[index]}].insert(key);
}

void Queue::unlist(const Domains& domains) {
  if (!groups_.contains(domains)) return;
  const Rank key = rank(domains);
  ranking_.erase(key);
  for (std::size_t index = 0; index < domains.size(); ++index) {
    const auto found = by_domain_.find({index, domains[index]});
    found->second.erase(key);
    if (found->second.empty()) by_domain_.erase(found);
  }
}

void Queue::insert(const Domains& domains, const Place& place) {
  unlist(domains);
  Group& group = groups_[domains];
  if (group.places.insert(place).second) {
    group.busy += place.busy ? 1 : 0;
    ++size_;
  }
  list(domains);
}

void Queue::erase(const Domains& domains, const Place& place) {
  const auto found = groups_.find(domains);
  if (found == groups_.end() || !found->second.places.contains(place)) return;
  unlist(domains);
  found->second.busy -= place.busy ? 1 : 0;
  found->second.places.erase(place);
  --size_;
  if (found->second.places.empty()) groups_.erase(found);
  list(domains);
}

void Queue::begin(const Domains& domains) {
  if (begun_.contains(domains)) return;
  unlist(domains);
  begun_.insert(domains);
  list(domains);
}

void Queue::forget_begun() {
  while (!begun_.empty()) {
    const Domains domains = *begun_.begin();
    unlist(domains);
    begun_.erase(domains);
    list(domains);
  }
}

const Queue::Place* Queue::first(const std::vector<DomainLimit>& limits) const {
  const Rank* best = nullptr;
  for (std::size_t index = 0; index < limits.size(); ++index) {
    for (const auto& active : *limits[index].active) {
      const auto found = by_domain_.find({index, active.first});
      if (found == by_domain_.end()) continue;
      const auto allowed = std::find_if(found->second.begin(), found->second.end(), [&](const Rank& key) {
        return within_domain_limits(std::get<Domains>(key), limits);
      });
      if (allowed != found->second.end() && (best == nullptr || *allowed < *best)) best = &*allowed;
    }
  }
  const bool may_open = std::none_of(limits.begin(), limits.end(), [](const auto& limit) { return limit.full(); });
  if (best == nullptr && may_open && !ranking_.empty()) best = &*ranking_.begin();
  return best == nullptr ? nullptr : &*groups_.at(std::get<Domains>(*best)).places.begin();
}

}  // namespace gpufleet::rules::rollout
