#include <fmt/format.h>

#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

using lab::new_version;
using lab::old_version;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
namespace label = rules::label;

class Ownership : public Fixture {
 protected:
  static Json selecting(const std::string& key, const std::string& value, const char* version = old_version) {
    return {{"nodeSelector", {{key, value}}}, {"version", version}};
  }

  void set_default_label(const std::string& driver, const Json& value) {
    api.patch(kinds::drivers, driver, {{"metadata", {{"labels", {{label::default_driver, value}}}}}});
  }

  void wait_both_labels(const Names& nodes, const std::string& owner) {
    for (const auto& node : nodes) {
      lab::wait_until(fmt::format("both owner labels of {} to be '{}'", node, owner), [&] {
        return record.label(node, label::owner) == owner && record.label(node, label::upstream_owner) == owner;
      });
    }
  }

  /// "team-a" runs the new version on `pool`, and the default "fallback" the old one on `rest`.
  void settle_two_pools() {
    pool = add_nodes("a", 2, {.labels = {{"pool", "a"}, {"rack", "1"}}});
    rest = add_nodes("rest", 2);
    install({lab::make_cluster_policy(), lab::make_default_driver("fallback"),
             lab::make_driver("team-a", selecting("pool", "a", new_version))});
    wait_settled(pool, new_version);
    wait_settled(rest, old_version);
    forget();
  }

  void expect_nothing_disturbed() {
    wait_quiet(std::chrono::milliseconds(500));
    EXPECT_THAT(record.owner_changes(), IsEmpty());
    EXPECT_THAT(record.restarted(), IsEmpty());
    EXPECT_THAT(record.cordons(), IsEmpty());
  }

  Names pool;
  Names rest;
};

TEST_F(Ownership, TheDefaultTakesTheGpuNodesThatNoOtherDriverSelects) {
  const auto cpu = add_nodes("cpu", 1, {.gpu = false}).front();
  pool = add_nodes("a", 1, {.labels = {{"pool", "a"}}});
  rest = add_nodes("rest", 1);
  const auto east = add_nodes("east", 1, {.labels = {{"zone", "east"}}});

  // The name "default" means nothing, and with no default the rest get no owner.
  install({lab::make_cluster_policy(), lab::make_driver("default", selecting("pool", "a"))});
  wait_settled(pool, old_version);
  lab::wait_until("GPU discovery", [&] { return record.label(rest[0], label::gpu_present) == "true"; });
  EXPECT_EQ(record.label(rest[0], label::deploy_driver), "true");
  EXPECT_EQ(record.owner(rest[0]), "");
  EXPECT_FALSE(record.driver_pod(rest[0]));

  // A labelled default with a selector is the fallback only within it.
  api.create(lab::make_default_driver("any-name", selecting("zone", "east")));
  wait_settled(east, old_version);
  EXPECT_EQ(record.owner(rest[0]), "");
  edit_driver("any-name", {{"nodeSelector", nullptr}});
  wait_settled(rest, old_version);
  wait_both_labels(pool, "default");
  wait_both_labels({rest[0], east[0]}, "any-name");
  wait_driver("any-name", "ready");
  wait_driver("default", "ready");
  wait_cluster_policy("ready");
  EXPECT_EQ(record.owner(cpu) + record.label(cpu, label::gpu_present) + record.state(cpu), "");
  expect_nothing_disturbed();

  // spec.default does what the label does.
  api.patch(kinds::drivers, "any-name",
            {{"metadata", {{"labels", {{label::default_driver, nullptr}}}}}, {"spec", {{"default", true}}}});
  const auto late = add_nodes("late", 1);
  wait_settled(late, old_version);
  wait_both_labels(late, "any-name");

  // A running driver outlasts its node's feature labels.
  const std::string route = record.label(rest[0], label::pool);
  label_node(rest[0], {{"feature.node.kubernetes.io/pci-10de.present", nullptr}, {label::os_id, nullptr}});
  edit_driver("default", Json::parse(R"({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
    {"nodeSelectorTerms": [{"matchExpressions": [{"key": "nowhere", "operator": "Exists"}]}]}}})"));
  lab::wait_until("a warning about nodeAffinity", [&] {
    return testing::Value(events_about("default"), Contains(testing::ContainsRegex("^Warning.*nodeAffinity")));
  });
  expect_nothing_disturbed();
  EXPECT_EQ(record.label(rest[0], label::pool), route);

  // Hand edits are put back.
  label_node(pool[0], {{label::upstream_owner, "any-name"}});
  wait_both_labels(pool, "default");
  label_node(east[0], {{label::owner, nullptr}});
  wait_both_labels(east, "any-name");
}

TEST_F(Ownership, AnOverlapOrASecondDefaultChangesNoOwnerAndClearsByItself) {
  settle_two_pools();

  api.create(lab::make_driver("by-rack", selecting("rack", "1")));
  for (const char* driver : {"by-rack", "team-a"}) wait_driver(driver, "notReady", "a-0000");
  wait_cluster_policy("notReady", "a-0000");
  for (const auto& status : {driver_status("by-rack"), driver_status("team-a"), cluster_policy_status()}) {
    EXPECT_THAT(status.messages, testing::ContainsRegex("by-rack.*team-a"));
    EXPECT_THAT(status.messages, Not(HasSubstr("a-0001")));
  }
  // A new node gets its first owner only where there is no doubt, and an involved driver starts no upgrade.
  const auto doubtful = add_nodes("doubtful", 1, {.labels = {{"pool", "a"}, {"rack", "1"}}});
  const auto clear = add_nodes("clear", 1, {.labels = {{"pool", "a"}}});
  const auto unmatched = add_nodes("unmatched", 1);
  label_node(rest[0], {{"pool", "a"}});
  edit_driver("team-a", {{"version", old_version}});
  wait_owned(clear, "team-a");
  expect_nothing_disturbed();
  EXPECT_EQ(record.owners({doubtful[0], unmatched[0]}), NameSet{""});
  edit_driver("team-a", {{"version", new_version}});
  label_node(rest[0], {{"pool", nullptr}});
  wait_quiet(std::chrono::milliseconds(300));
  api.remove(kinds::drivers, "by-rack");
  wait_settled({doubtful[0], clear[0]}, new_version);
  wait_settled(unmatched, old_version);
  wait_driver("team-a", "ready");
  wait_cluster_policy("ready");
  EXPECT_THAT(cluster_policy_status().messages, Not(HasSubstr("a-0000")));

  // Without its label the default is an ordinary driver that selects everything.
  set_default_label("fallback", nullptr);
  wait_driver("fallback", "notReady", "a-0000");
  wait_cluster_policy("notReady", "fallback");
  expect_nothing_disturbed();
  set_default_label("fallback", "true");
  wait_cluster_policy("ready");

  api.create(lab::make_default_driver("second", {{"version", new_version}}));
  wait_driver("second", "notReady", "fallback");
  wait_driver("fallback", "notReady", "second");
  wait_cluster_policy("notReady", "second");
  const auto late = add_nodes("late", 1, {.labels = {{"pool", "a"}}});
  expect_nothing_disturbed();
  EXPECT_EQ(record.owner(late[0]), "");
  api.remove(kinds::drivers, "second");
  wait_settled(late, new_version);
  wait_cluster_policy("ready");
  expect_nothing_disturbed();
}

TEST_F(Ownership, AReservedSelectorKeyIsRefusedAtAdmissionAndByTheController) {
  const Names reserved{label::owner, label::upstream_owner, label::pool};
  for (const auto& key : reserved) {
    const auto thief = to_text(lab::make_driver("thief", selecting(key, "fallback")));
    EXPECT_EQ(api.send({.method = "POST", .path = kinds::drivers.path(), .body = thief}).status, 422) << key;
  }

  admit_any_driver();
  settle_two_pools();
  const auto daemon_sets = api.list(kinds::daemon_sets).size();
  for (const auto& key : reserved) {
    api.create(lab::make_driver("thief", selecting(key, "fallback", new_version)));
    wait_driver("thief", "notReady", key);
    wait_cluster_policy("notReady", "thief");
    EXPECT_EQ(api.list(kinds::daemon_sets).size(), daemon_sets);
    api.remove(kinds::drivers, "thief");
    wait_cluster_policy("ready");
  }
  expect_nothing_disturbed();
}

TEST_F(Ownership, NodesChangeOwnerOneAtATimeAndOnlyOnceTheirWorkloadsHaveLeft) {
  pool = add_nodes("a", 3, {.labels = {{"pool", "a"}}});
  rest = add_nodes("rest", 2);
  install({lab::make_cluster_policy(), lab::make_default_driver("fallback")});
  wait_settled(pool, old_version);
  wait_settled(rest, old_version);
  for (const auto& node : pool) add_workload("train-" + node, node);
  add_workload("train-" + rest[0], rest[0]);
  forget();

  api.create(lab::make_driver("team-a", selecting("pool", "a", new_version)));
  wait_settled(pool, new_version);
  wait_both_labels(pool, "team-a");
  EXPECT_EQ(record.restarted(), pool);
  label_node(rest[0], {{"pool", "a"}});
  wait_settled({rest[0]}, new_version);
  wait_both_labels({rest[0]}, "team-a");
  EXPECT_EQ(record.peak_cordoned(), 1U);
  EXPECT_EQ(record.evicted().size(), 4U);
  EXPECT_THAT(record.restarted_under_workload(), IsEmpty());
  EXPECT_THAT(record.restarted_uncordoned(), IsEmpty());
  EXPECT_THAT(record.states(rest[1]), IsEmpty());

  // The version and the pod labels of a driver that is not the default.
  edit_driver("team-a", {{"version", "590.1.2"}, {"labels", {{"team", "a"}}}});
  wait_settled({pool[0], pool[1], pool[2], rest[0]}, "590.1.2");
  EXPECT_EQ(lab::value_of(record.driver_pod(pool[0]).value_or(lab::PodView{}).labels, "team"), "a");
  EXPECT_THAT(record.states(rest[1]), IsEmpty());

  // Moving the default label moves the rest, although no generation changes, and the empty DaemonSet goes.
  api.create(lab::make_default_driver("heir", {{"version", new_version}}));
  wait_driver("heir", "notReady", "fallback");
  edit_driver("fallback", {{"nodeSelector", {{"pool", "none"}}}});
  EXPECT_EQ(record.owner(rest[1]), "fallback");
  set_default_label("fallback", nullptr);
  wait_settled({rest[1]}, new_version);
  wait_both_labels({rest[1]}, "heir");
  lab::wait_until("the old DaemonSet to go", [&] { return api.list(kinds::daemon_sets).size() == 3; });
  EXPECT_EQ(record.peak_cordoned(), 1U);
}

}  // namespace
}  // namespace gpufleet::e2e
