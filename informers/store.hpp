#pragma once

#include <utility>

#include "informers/collection.hpp"
#include "informers/unchanged_versions.hpp"
#include "kube/api/restored.hpp"

namespace gpufleet::informers {

/// The last published snapshot of each object, so that only differences are passed on.
template <class T>
class Store final : public Collection {
 public:
  using Ptr = std::shared_ptr<const T>;
  using Objects = std::map<std::string, Ptr, std::less<>>;
  struct Change {
    Ptr object;
    bool gone = false;
  };
  /// Null stands for an object of no interest, which costs no memory.
  using Decode = std::function<Result<std::shared_ptr<T>>(const View&)>;
  using Publish = std::function<void(std::vector<Change>)>;

  /// `unchanged`, if given, is told of the events that are dropped because they change nothing that is kept.
  Store(Decode decode, Publish publish, UnchangedVersions* unchanged = nullptr)
      : decode_(std::move(decode)), publish_(std::move(publish)), unchanged_(unchanged) {}

  /// If set, it is told of a listed object that is older than the one that was known. Lists must be consistent.
  kube::Restored restored;

  const Objects& objects() const { return objects_; }

  void begin_list() override { listed_.clear(); }

  Result<void> add_listed(std::string_view key, const View& object) override {
    auto decoded = decode_(object);
    if (!decoded) return failure(decoded.error());
    if (!*decoded) return {};
    // An unchanged object keeps its snapshot, so a relist does not hold the fleet twice.
    const auto known = objects_.find(key);
    if (restored && known != objects_.end() && version_of(**decoded) < last_seen_version(*known->second))
      restored(std::string(key) + " is listed at an older version than was seen before");
    const bool same = known != objects_.end() && same_but_for_version(*known->second, **decoded);
    listed_.insert_or_assign(std::string(key), Listed{same ? known->second : *decoded, version_of(**decoded)});
    return {};
  }

  void keep_listed(std::string_view key) override {
    const auto known = objects_.find(key);
    if (known != objects_.end()) listed_.emplace(key, Listed{known->second, last_seen_version(*known->second)});
  }

  void end_list() override {
    for (auto known = objects_.begin(); known != objects_.end();) {
      known = listed_.contains(known->first) ? std::next(known) : remove(known);
    }
    while (!listed_.empty()) {
      auto entry = listed_.extract(listed_.begin());
      auto& [object, version] = entry.mapped();
      Ptr& known = objects_[std::move(entry.key())];
      // An object that looks the same may have changed and changed back unseen. Whoever made the first change holds
      // the answer to that write, and must hear that it no longer holds.
      if (known == object && last_seen_version(*known) == version) continue;
      replace(known, with_version(std::move(object), version));
    }
    flush();
  }

  Result<void> put(std::string_view key, const View& object) override {
    auto decoded = decode_(object);
    if (!decoded) return failure(decoded.error());
    const auto known = objects_.find(key);
    if (!*decoded) {
      if (known != objects_.end()) remove(known);
    } else if (known == objects_.end()) {
      replace(objects_[std::string(key)], std::move(*decoded));
    } else if (!same_but_for_version(*known->second, **decoded)) {
      replace(known->second, std::move(*decoded));
    } else if (unchanged_ != nullptr) {
      unchanged_->extend(known->second->uid, version_of(*known->second), version_of(**decoded));
    }
    return {};
  }

  void erase(std::string_view key) override {
    if (const auto known = objects_.find(key); known != objects_.end()) remove(known);
  }

  void flush() override {
    if (!changes_.empty()) publish_(std::exchange(changes_, {}));
  }

 private:
  struct Listed {
    Ptr object;
    std::uint64_t version = 0;
  };

  static constexpr bool versioned = requires(const T& object) { object.version; };

  static std::uint64_t version_of([[maybe_unused]] const T& object) {
    if constexpr (versioned) return object.version;
    return 0;
  }

  static void set_version([[maybe_unused]] T& object, [[maybe_unused]] std::uint64_t version) {
    if constexpr (versioned) object.version = version;
  }

  static bool same_but_for_version(const T& known, T& decoded) {
    const std::uint64_t version = version_of(decoded);
    set_version(decoded, version_of(known));
    const bool same = decoded == known;
    set_version(decoded, version);
    return same;
  }

  static Ptr with_version(Ptr object, std::uint64_t version) {
    if (version_of(*object) == version) return object;
    auto copy = std::make_shared<T>(*object);
    set_version(*copy, version);
    return copy;
  }

  std::uint64_t last_seen_version(const T& object) const {
    return unchanged_ != nullptr ? unchanged_->newest(object.uid, version_of(object)) : version_of(object);
  }

  void replace(Ptr& known, Ptr object) {
    if (known && known->uid != object->uid) announce_gone(known);
    known = std::move(object);
    changes_.push_back({known, false});
  }

  typename Objects::iterator remove(typename Objects::iterator known) {
    announce_gone(known->second);
    return objects_.erase(known);
  }

  void announce_gone(const Ptr& object) {
    if (unchanged_ != nullptr) unchanged_->forget(object->uid);
    changes_.push_back({object, true});
  }

  Decode decode_;
  Publish publish_;
  UnchangedVersions* unchanged_;
  Objects objects_;
  std::map<std::string, Listed, std::less<>> listed_;
  std::vector<Change> changes_;
};

}  // namespace gpufleet::informers
