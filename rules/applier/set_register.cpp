#include "rules/applier/set_register.hpp"

#include <utility>

namespace gpufleet::rules {
namespace {

std::set<ObjectKey> keys_of(const ManagedSet& set) {
  std::set<ObjectKey> keys;
  for (const auto& [kind, manifest] : *set.objects) keys.emplace(kind, text_at(manifest, {"metadata", "name"}));
  return keys;
}

}  // namespace

void SetRegister::put(const std::string& name, ManagedSet set) {
  erase(name);
  for (const ObjectKey& key : keys_of(set)) holders_[key].insert(name);
  if (set.prune) pruning_.insert(name);
  sets_[name] = std::move(set);
  due_sets_.insert(name);
}

void SetRegister::erase(const std::string& name) {
  const auto erased = sets_.extract(name);
  if (!erased) return;
  for (const ObjectKey& key : keys_of(erased.mapped())) {
    std::set<std::string>& holders = holders_.at(key);
    holders.erase(name);
    if (!holders.empty()) {
      due_sets_.insert(*holders.begin());
      continue;
    }
    holders_.erase(key);
    touch(key);
  }
  pruning_.erase(name);
  due_sets_.erase(name);
}

void SetRegister::touch_all_sets() {
  for (const auto& [name, set] : sets_) due_sets_.insert(name);
}

SetRegister::Due SetRegister::take_due() {
  Due due{.objects = std::exchange(due_objects_, {})};
  due_sets_.insert(pruning_.begin(), pruning_.end());
  for (const ObjectKey& key : due.objects) {
    if (const auto held = holders_.find(key); held != holders_.end())
      due_sets_.insert(held->second.begin(), held->second.end());
  }
  while (!due_sets_.empty()) {
    const std::string name = due_sets_.extract(due_sets_.begin()).value();
    const auto [place, added] = due.sets.emplace(name, sets_.at(name));
    if (!added) continue;
    for (const ObjectKey& key : keys_of(place->second)) {
      due.objects.insert(key);
      due_sets_.insert(*holders_.at(key).begin());  // it decides for all that hold the object
    }
  }
  return due;
}

}  // namespace gpufleet::rules
