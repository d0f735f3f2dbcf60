#include "informers/shared_labels.hpp"

#include <mutex>
#include <unordered_map>

namespace gpufleet::informers {
namespace {

struct LabelPool {
  std::mutex mutex;
  std::unordered_map<std::size_t, std::weak_ptr<const rules::Labels>> by_hash;
};

/// Each set holds the pool too, since a set may outlive static objects.
const std::shared_ptr<LabelPool>& label_pool() {
  static const auto pool = std::make_shared<LabelPool>();
  return pool;
}

std::size_t hash_of_labels(const std::vector<rules::Labels::Entry>& entries) {
  const std::hash<std::string_view> hash;
  std::size_t sum = 0;
  for (const auto& [key, value] : entries) sum = (sum * 31 + hash(key)) * 31 + hash(value);
  return sum;
}

}  // namespace

std::shared_ptr<const rules::Labels> share_labels(std::vector<rules::Labels::Entry> entries,
                                                  const std::shared_ptr<const rules::Labels>& base) {
  if (entries.empty()) return base;
  const std::size_t hash = hash_of_labels(entries) ^ std::hash<const rules::Labels*>()(base.get());
  const auto& pool = label_pool();
  // Declared before the lock: letting go of the last reference to a set takes the lock.
  std::shared_ptr<const rules::Labels> shared;
  const std::lock_guard lock(pool->mutex);
  auto& slot = pool->by_hash[hash];
  shared = slot.lock();
  if (shared && shared->is_made_of(entries, base.get())) return shared;
  if (shared) return std::make_shared<const rules::Labels>(std::move(entries), base);
  shared.reset(new rules::Labels(std::move(entries), base), [owner = pool, hash](const rules::Labels* unused) {
    delete unused;
    const std::lock_guard erasing(owner->mutex);
    const auto found = owner->by_hash.find(hash);
    if (found != owner->by_hash.end() && found->second.expired()) owner->by_hash.erase(found);
  });
  slot = shared;
  return shared;
}

std::size_t shared_label_sets() {
  const std::lock_guard lock(label_pool()->mutex);
  return label_pool()->by_hash.size();
}

}  // namespace gpufleet::informers
