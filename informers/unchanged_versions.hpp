#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>

namespace gpufleet::informers {

/// A heartbeat gives a Node a new resourceVersion but changes nothing that gpufleet keeps, so the informer drops the
/// event. This remembers how far each snapshot still holds, so that the next write need not conflict.
/// Any thread may call.
class UnchangedVersions {
 public:
  /// The object is at version `last` as it was at `first`.
  void extend(const std::string& uid, std::uint64_t first, std::uint64_t last) {
    const std::lock_guard lock(mutex_);
    ranges_[uid] = {first, last};
  }

  void forget(const std::string& uid) {
    const std::lock_guard lock(mutex_);
    ranges_.erase(uid);
  }

  /// The newest version at which the object is known to be as it was at `version`.
  std::uint64_t newest(const std::string& uid, std::uint64_t version) const {
    const std::lock_guard lock(mutex_);
    const auto found = ranges_.find(uid);
    const bool within = found != ranges_.end() && found->second.first <= version && version <= found->second.last;
    return within ? found->second.last : version;
  }

 private:
  struct Range {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
  };

  mutable std::mutex mutex_;
  std::unordered_map<std::string, Range> ranges_;  // by UID
};

}  // namespace gpufleet::informers
