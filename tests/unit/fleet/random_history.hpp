#pragma once

#include <random>
#include <variant>

#include "tests/unit/fleet/outcome.hpp"

namespace gpufleet::rules::histories {

// What actors tell a Fleet, beside the objects.
struct RollBack {
  std::string driver;
  SpecHash spec_hash;
};
struct RemovingGate {
  ObjectPtr daemon_set;
};
struct Refusal {
  std::string pool;
  DaemonSetWrite write;
  std::string cause;
};
struct Readiness {
  std::string uid;
  bool ready = false;
};
using Input = std::variant<Update, RollBack, RemovingGate, Refusal, Readiness>;

void feed(Fleet& fleet, const std::vector<Input>& inputs);

/// Whether a RandomHistory has spoilt the upgradePolicy of this NVIDIADriver or ClusterPolicy.
bool has_unreadable_policy(const Object& driver);

/// A small cluster in which users, kubelets and the controller itself do things at random.
class RandomHistory {
 public:
  explicit RandomHistory(std::uint32_t seed) : random_(seed) {}

  /// A few changes. Some of them carry out what the Fleet has asked for.
  std::vector<Input> next(const Outcome& outcome);
  /// Every object that exists. Pods are in the order of their last change, in which a Fleet lists them too.
  std::vector<Input> objects() const;
  /// What actors have said that still concerns a pool or a driver. Call it after every resolve.
  std::vector<Input> standing_messages(const Outcome& outcome);

 private:
  bool one_in(std::uint32_t count) { return random_() % count == 0; }
  template <class Value = std::string>
  Value one_of(const std::vector<Value>& values) {
    return values[random_() % values.size()];
  }
  template <class Map>
  const typename Map::mapped_type& any_value(const Map& map) {
    return std::next(map.begin(), static_cast<std::ptrdiff_t>(random_() % map.size()))->second;
  }
  std::string new_uid() { return "uid-" + std::to_string(++uids_); }

  ObjectPtr find(const kube::Resource& kind, const std::string& name) const;
  ObjectPtr put(const kube::Resource& kind, const std::string& name, Json body);
  void erase(const kube::Resource& kind, const std::string& name);
  void put_daemon_set(const std::string& name, const Json& body);
  void delete_daemon_set(const std::string& name, bool orphan_its_pods);
  void put_node(Node node);
  void put_pod(Pod pod);
  void erase_pod(const PodPtr& pod);

  void begin();
  void add_node(const std::string& name);
  void change_node();
  void start_or_end_upgrade(const Outcome& outcome);
  void serve(const NodeFacts& facts);
  void change_pod(const Outcome& outcome);
  void edit_driver_spec(Json& spec);
  void change_driver();
  void change_cluster_policy();
  void add_upstream_daemon_set();
  void disturb_daemon_set(const Outcome& outcome);
  void change_other_object();
  void write(const DaemonSetChange& pool);
  void send_message(const Outcome& outcome);

  std::mt19937 random_;
  int uids_ = 0;
  std::map<std::pair<kube::Resource, std::string>, ObjectPtr> objects_;
  std::map<std::string, NodePtr> nodes_;
  std::vector<PodPtr> pods_;
  std::vector<Input> inputs_;  // of the step that is being made

  std::map<std::string, RollBack> rollbacks_;  // by the driver's UID
  std::map<std::string, Readiness> readiness_;
  std::map<std::string, RemovingGate> gate_removals_;  // by pool
  std::map<std::string, Refusal> refusals_;
};

}  // namespace gpufleet::rules::histories
