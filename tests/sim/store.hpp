#pragma once

// The simulated cluster's objects, with every version that each ever had.

#include <deque>

#include "base/json.hpp"
#include "kube/http/transport.hpp"
#include "kube/model/resource.hpp"
#include "tests/sim/run.hpp"

namespace gpufleet::sim {

inline constexpr const char* operator_namespace = "gpu-operator";
inline constexpr const char* workload_namespace = "jobs";

struct Table;

/// The text under a chain of keys, without a copy; empty if there is none.
std::string_view view_at(const Json& root, std::initializer_list<std::string_view> path);

/// One object at one resourceVersion. It lives as long as the store.
struct Version {
  std::string_view label(std::string_view key) const { return view_at(*labels, {key}); }
  std::string_view annotation(std::string_view key) const { return view_at(*annotations, {key}); }
  const Json& spec() const { return at(body, {"spec"}); }
  bool has_labels(const Json& wanted) const;
  /// Serialised on first use.
  const std::string& text() const;

  Table* table = nullptr;
  const Version* previous = nullptr;  // under the same name, so perhaps with another UID
  std::uint64_t number = 0;
  std::uint64_t born = 0;  // the number of the first version with this UID
  Duration time{};
  bool gone = false;
  Json body;

  // Read from the body once.
  const Json* labels = nullptr;
  const Json* annotations = nullptr;
  std::string_view namespace_name;
  std::string_view name;
  std::string_view uid;
  std::string_view owner_uid;
  std::string_view node;  // of a scheduled pod
  bool deleting = false;
  bool ready = false;
  bool running = false;
  bool failed = false;
  bool cordoned = false;

  mutable std::string serialised;
};
using Versions = std::vector<const Version*>;

/// All objects of one kind.
struct Table {
  const Version* find(std::string_view name, std::string_view namespace_name = {}) const;
  const Version* with_uid(std::string_view uid) const;
  /// The objects that existed at a resourceVersion.
  Versions as_of(std::uint64_t number) const;
  /// The position in the log of the first change after a resourceVersion.
  std::size_t position_after(std::uint64_t number) const;

  kube::Resource type;
  std::map<std::pair<std::string_view, std::string_view>, const Version*> latest;  // deleted ones too
  Versions live;
  Versions log;
};

/// Every version that an object has had from a resourceVersion on, newest first. Null stands for not existing.
Versions versions_since(const Version& latest, std::uint64_t number);

class Store {
  std::deque<Table> tables_;  // first, because the references below point into it

 public:
  explicit Store(Run& run);

  Table* table(std::string_view plural);
  std::uint64_t version() const { return versions_.size(); }

  const Version* create(Table& table, Json body);
  /// Makes no new version if nothing changes.
  const Version* update(const Version* old, Json body);
  const Version* merge(const Version* old, const Json& patch);
  /// As a DELETE does: a scheduled pod waits for its kubelet, and an orphaning owner for the garbage collector.
  const Version* remove(const Version* old, bool orphan = false);
  const Version* erase(const Version* old);

  /// Told of each change. They must not change the store from within the call.
  std::vector<std::function<void(const Version&)>> observers;

  Table& nodes;
  Table& pods;
  Table& daemon_sets;
  Table& revisions;
  Table& drivers;
  Table& cluster_policies;
  Table& rollout_policies;
  Table& leases;
  Table& definitions;

 private:
  Table& add(const kube::Resource& type);
  const Version* commit(Table& table, Json body, bool gone);

  Run& run_;
  std::deque<Version> versions_;
};

}  // namespace gpufleet::sim
