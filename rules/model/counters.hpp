#pragma once

#include <cstdint>
#include <map>

#include "base/check.hpp"

namespace gpufleet::rules {

/// How many there are of something.
class Counter {
 public:
  /// The step is +1 or -1. Returns whether the first came or the last went.
  bool add(int step) {
    count_ += step;
    check(count_ >= 0, "a count is never below zero");
    return count_ == (step > 0 ? 1 : 0);
  }
  std::int64_t count() const { return count_; }
  bool any() const { return count_ > 0; }

 private:
  std::int64_t count_ = 0;
};

/// A Counter for each key.
template <class Key>
class Counters {
 public:
  bool add(const Key& key, int step) {
    const auto place = counters_.try_emplace(key).first;
    const bool came_or_went = place->second.add(step);
    if (!place->second.any()) counters_.erase(place);
    return came_or_went;
  }
  bool any(const Key& key) const { return counters_.contains(key); }
  /// Only those above zero.
  const std::map<Key, Counter>& all() const { return counters_; }

 private:
  std::map<Key, Counter> counters_;
};

/// The second parts of the keys that have this first part.
template <class First, class Second>
std::vector<Second> counted_under(const Counters<std::pair<First, Second>>& counters, const First& first) {
  std::vector<Second> found;
  const auto& all = counters.all();
  for (auto entry = all.lower_bound({first, Second{}}); entry != all.end() && entry->first.first == first; ++entry) {
    found.push_back(entry->first.second);
  }
  return found;
}

/// For a plain map of counts: adds the step to that of `key`, and keeps no count of zero.
template <class Map>
void add_to_count(Map& counts, const typename Map::key_type& key, int step) {
  const std::int64_t count = counts[key] += step;
  check(count >= 0, "a count is never below zero");
  if (count == 0) counts.erase(key);
}

}  // namespace gpufleet::rules
