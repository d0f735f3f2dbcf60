#include <random>

#include "tests/unit/rollout/world.hpp"

namespace gpufleet::rules::rollout {
namespace {

using namespace std::chrono_literals;

/// A random rollout under restarts, lost status writes, joining nodes and jobs that come and go.
/// Its checks look only at the nodes and the clock, never at what the rules have recorded.
class Trial : public World {
 public:
  explicit Trial(unsigned seed) : random_(seed) {
    for (const char* driver : {"a", "b"}) {
      std::string racks;
      for (int count = 5 + below(6); count > 0; --count) racks += static_cast<char>('p' + below(4));
      add_driver(driver, racks, below(4));
    }
    govern(to_text({{"maxUnavailable", budget_},
                    {"stages", Json::array({{{"nodes", canaries_}, {"soak", "1h"}}})},
                    {"topology", {{"key", "rack"}, {"maxDomains", racks_}}},
                    {"workloads", {{"order", "IdleFirst"}, {"protectSelector", "kind=training"}}}}));
    release("a", "new");
    release("b", "new");
  }

  void run() {
    for (int turn = 0; turn < 80 && !testing::Test::HasFailure(); ++turn) {
      disturb(turn);
      check(step());
    }
    server_up = true;
    while (!pods.empty()) end_pod(std::string(pods.begin()->first));
    for (int turn = 0; turn < 40 && status().phase != RolloutPhase::idle; ++turn) {
      for (const auto& name : in_flight_nodes()) complete(name);
      now += 30min;
      check(step());
    }
    for (const auto& [name, member] : nodes) EXPECT_TRUE(member.report.settled) << name;
    EXPECT_EQ(blocks(), Names{});
  }

 private:
  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }
  template <class Range>
  auto any_of(const Range& range) {
    return *std::next(range.begin(), below(range.size()));
  }

  Names in_flight_nodes() const {
    Names names;
    for (const auto& [name, member] : nodes) {
      if (member.report.holds_slot) names.push_back(name);
    }
    return names;
  }

  void complete(const std::string& node) {
    finish(node);
    const std::string& driver = nodes.at(node).driver;
    if (++finished_[driver] == canaries_) soaked_[driver] = now + 1h;
  }

  void disturb(int turn) {
    const std::string fresh_name = "n" + std::to_string(turn);
    const int kind = below(10);
    if (kind == 0) restart();
    if (kind == 1) server_up = !server_up;
    if (kind == 2) now += 1min * below(50);
    if (kind == 3) add_node(any_of(drivers).first, fresh_name);
    if (kind == 4) add_pod(fresh_name, any_of(nodes).first, {{"kind", below(2) == 0 ? "training" : "batch"}});
    if (kind == 5 && !pods.empty()) end_pod(any_of(pods).first);
    if (kind < 6 || in_flight_nodes().empty()) return;
    complete(any_of(in_flight_nodes()));
    if (kind == 9) restart();  // the node finished while nobody led
  }

  void check(const Names& started) {
    for (const auto& name : started) {
      const std::string& driver = nodes.at(name).driver;
      if (++started_[driver] > canaries_) {
        EXPECT_TRUE(soaked_.contains(driver) && now >= soaked_[driver]) << name << " started before the soak ended";
      }
      for (const auto& [uid, pod] : pods) {
        EXPECT_FALSE(pod->node == name && pod->labels.get("kind") == "training") << name << " is protected";
      }
    }
    std::set<std::string_view> racks;
    for (const auto& name : in_flight_nodes()) racks.insert(nodes.at(name).report.node->labels.get("rack"));
    EXPECT_LE(std::ssize(racks), racks_);
    EXPECT_LE(std::ssize(in_flight_nodes()), budget_);
  }

  std::mt19937 random_;
  int budget_ = 1 + below(6);
  int canaries_ = 1 + below(3);
  int racks_ = 1 + below(2);
  std::map<std::string, int> started_;
  std::map<std::string, int> finished_;
  std::map<std::string, WallTime> soaked_;
};

TEST(RolloutProperty, EveryLimitHoldsThroughRestartsAndEveryNodeIsUpgradedInTheEnd) {
  for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Trial(seed).run();
  }
}

TEST(RolloutProperty, AStatusReadsBackAsItWasWrittenAndAMalformedOneAsEmpty) {
  World world;
  world.add_driver("a", "xxx");
  world.govern(R"({"stages": [{"nodes": 1, "soak": "1h", "approval": "Manual"}]})");
  world.release("a", "new");
  world.finish(world.step());
  world.step();
  EXPECT_EQ(world.status(), world.group->status("fleet", world.now));
  for (const char* status : {"null", "7", R"({"drivers": [[], {"round": "x"}], "states": 1, "blockedBy": "x"})"}) {
    const PolicyStatus read = read_policy_status(Json::parse(status));
    for (const auto& driver : read.drivers) EXPECT_EQ(driver, DriverRolloutStatus{});
    EXPECT_EQ(read.observed_generation, 0);
  }
}

TEST(RolloutStatus, APatchRemovesWhatIsNoLongerWantedAndIsNotRepeatedForACrdThatDropsFields) {
  const Json live{{"phase", "Idle"}, {"states", {{"upgrade-required", 1}}}};
  const Json wanted{{"phase", "Idle"}, {"states", {{"upgrade-done", 1}}}};
  Json patched = live;
  patched.merge_patch(status_patch(live, wanted, {}));
  EXPECT_EQ(patched, wanted);
  EXPECT_EQ(status_patch(wanted, wanted, {}), Json());
  EXPECT_EQ(status_patch(live, wanted, {wanted, live}), Json());
  EXPECT_NE(status_patch(Json::object(), wanted, {wanted, live}), Json());
}

}  // namespace
}  // namespace gpufleet::rules::rollout
