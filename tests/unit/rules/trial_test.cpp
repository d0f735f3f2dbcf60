// One node, while its pool's template is not proven.

#include "rules/model/last_upgrade.hpp"
#include "rules/model/signals.hpp"
#include "tests/unit/rules/one_node.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class OnTrial : public OneNode {
 protected:
  OnTrial() { driver.limits.covered = true; }

  /// The revision "old" stays the proven one.
  void release(const std::string& revision) {
    aim(revision, "digest of " + revision);
    for (auto& [hash, earlier] : pool.target->revisions) {
      earlier.facts = {.hash = TemplateHash(hash.text()),
                       .digest = Digest(hash == "old" ? "1" : "digest of " + hash.text())};
      pool.target->outdated.insert(hash);
    }
    pool.on_trial = true;
    pool.proven = "old";
    driver.spec_hash = SpecHash(revision);
    ++driver.revision.sequence;
  }

  /// An edit such as usePrecompiled. The pool that the node is in keeps its last template.
  void release_into_another_pool() {
    const PoolView left = pool;
    former = samples::share(left);
    running = left;
    pool.name = pool.label = pool.app = "q";
    pool.daemon_set_uid = "ds-q";
    pool.target.reset();
    release("elsewhere");
    pool.proven = {};
  }

  void become_a_new_node() {
    pod.reset();
    annotate({{annotation::loaded, ""}});
    label({{label::upgrade_state, ""}});
  }

  void run_old_pod(bool ready) {
    start_pod(ready);
    pod->revision_hash = "old";
    pod->digest = "1";
  }

  static std::string made_from(const NodeStep& step) {
    if (!writes_pod(step, PodWrite::Action::replace)) return "";
    return text_at(step.pod_write->body, {"metadata", "labels", label::revision_hash});
  }

  LastUpgrade last_upgrade() const { return LastUpgrade::parse(node.annotations.get(annotation::upgraded)).value(); }
  NodeReport::Blame blame() const { return report_of(facts()).blame; }

  void set_check(const std::string& uid, WallTime ready_since) {
    workloads = {samples::share(Workload{.name = uid,
                                         .uid = uid,
                                         .labels = {{"app", "check"}},
                                         .ready_since = ready_since,
                                         .phase = Phase::running,
                                         .ready = true})};
  }
};

TEST_F(OnTrial, ANewNodeGetsTheProvenDriverAndQueuesOnceThatWorks) {
  release("new");
  become_a_new_node();
  make_gated_pod();
  EXPECT_EQ(made_from(settle()), "old");
  run_old_pod(false);
  EXPECT_FALSE(settle().pod_write);
  EXPECT_FALSE(report_of(facts()).wants_slot);
  pod->ready = true;
  settle();
  EXPECT_EQ(state(), "upgrade-required");
}

TEST_F(OnTrial, ANewNodeNeedsASlotIfTheProvenDriverFailsThereOrIsUnknown) {
  release("new");
  become_a_new_node();
  run_old_pod(false);
  pod->trouble = "ImagePullBackOff";
  EXPECT_FALSE(settle().pod_write);
  EXPECT_TRUE(report_of(facts()).wants_slot);

  pool.proven = {};
  make_gated_pod();
  EXPECT_FALSE(settle().pod_write);
  EXPECT_TRUE(writes_pod(grant(), PodWrite::Action::release));
}

TEST_F(OnTrial, ANodeInFlightThatStillHasItsDriverGoesBackToTheQueueWhenTheSpecChanges) {
  release("new");
  run(samples::job("train"));
  driver.policy.wait_for = Selector();
  grant();
  ASSERT_EQ(state(), "wait-for-jobs-required");
  release("newer");
  const NodeStep step = settle();
  EXPECT_EQ(state(), "upgrade-required");
  EXPECT_FALSE(node.unschedulable || step.pod_write || !step.evict.empty() ||
               node.annotations.has(annotation::upgraded));
}

TEST_F(OnTrial, ANodeThatFailedHealsOnTheProvenDriverAndTriesTheNextSpecOnlyInItsTurnOrOnRequest) {
  release("bad");
  grant();
  start_pod(false);
  pod->restarts = 11;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  release("newer");
  EXPECT_TRUE(deletes_pod(settle()));
  make_gated_pod();
  EXPECT_EQ(made_from(settle()), "old");

  run_old_pod(false);
  pod->restarts = 11;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  annotate({{annotation::retry, "true"}});
  EXPECT_TRUE(deletes_pod(settle()));
  make_gated_pod();
  EXPECT_TRUE(writes_pod(settle(), PodWrite::Action::release));
}

TEST_F(OnTrial, ANodeInFlightKeepsItsDriverWhenItsPoolIsLeftWithAnUnprovenTemplate) {
  release("new");
  run(samples::job("train"));
  driver.policy.wait_for = Selector();
  grant();
  ASSERT_EQ(state(), "wait-for-jobs-required");
  release_into_another_pool();
  workloads.clear();
  EXPECT_FALSE(settle().pod_write);
  EXPECT_EQ(state(), "upgrade-required");
  EXPECT_EQ(node.labels.get(label::pool), "p");
  EXPECT_FALSE(node.unschedulable);
}

TEST_F(OnTrial, ANodeThatFailedInAPoolThatIsLeftHealsOnTheProvenDriverThere) {
  release("bad");
  grant();
  make_gated_pod();
  const Pod gated = pod.value();
  start_pod(false);
  pod->restarts = 11;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  release_into_another_pool();
  EXPECT_TRUE(deletes_pod(settle()));
  pod = gated;
  EXPECT_EQ(made_from(settle()), "old");
  EXPECT_EQ(node.labels.get(label::pool), "p");
}

TEST_F(OnTrial, AFailureIsTheDriversOnlyIfItWasTriedOnANodeThatStayedReady) {
  release("new");
  driver.policy.pod_deletion.force = true;
  run(samples::job("train"));
  grant();
  now += 1h;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  EXPECT_EQ(blame(), NodeReport::Blame::nothing);

  workloads.clear();
  now += 1h;
  settle();
  start_pod(false);
  node.ready = false;
  settle();
  node.ready = true;
  now += 1h;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  EXPECT_EQ(blame(), NodeReport::Blame::node);

  pool.on_trial = false;
  aim("newer", "3");
  settle();
  start_pod(false);
  now += 1h;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  EXPECT_EQ(blame(), NodeReport::Blame::driver);
}

TEST_F(OnTrial, AFailureWhereTheOldDriverCrashedTooIsTheNodes) {
  pod->ready = false;
  pod->restarts = 40;
  release("new");
  grant();
  start_pod(false);
  settle();
  now += 1h;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  EXPECT_EQ(blame(), NodeReport::Blame::node);
}

TEST_F(OnTrial, AValidationThatFailsOverARefusedEvictionIsNotTheDrivers) {
  release("new");
  driver.limits.validation = {Selector::parse("app=check").value()};
  set_check("before", now - 1h);
  grant();
  start_pod();
  pod->ready_since = now;
  settle();
  troubles.eviction_refusal = "PodDisruptionBudget checks does not allow it";
  now += 1h;
  settle();
  ASSERT_EQ(state(), "upgrade-failed");
  EXPECT_EQ(blame(), NodeReport::Blame::node);
}

TEST_F(OnTrial, APauseHoldsANodeThatHasOnlyWaitedEvenWhenItsTimeIsUp) {
  release("new");
  driver.policy = {.auto_upgrade = true, .wait_for = Selector(), .wait_timeout = 1min, .pod_deletion = {.force = true}};
  run(samples::job("train"));
  grant();
  driver.revision.stopped = true;
  now += 1h;
  EXPECT_THAT(settle().evict, testing::IsEmpty());
  EXPECT_THAT(reason(), HasSubstr("paused or halted"));
  driver.revision.stopped = false;
  EXPECT_EQ(settle().evict.size(), 1U);
}

TEST_F(OnTrial, ACheckThatWasReadyBeforeTheDriverIsEvictedAndItsSuccessorPasses) {
  release("new");
  driver.limits.validation = {Selector::parse("app=check").value()};
  set_check("before", now - 1h);
  grant();
  start_pod();
  pod->ready_since = now;
  EXPECT_EQ(settle().evict, workloads);
  EXPECT_EQ(state(), "validation-required");
  set_check("after", now);  // within the same second
  settle();
  EXPECT_EQ(state(), "upgrade-done");
  EXPECT_EQ(last_upgrade().validated_by, std::set<std::string>{"after"});
}

TEST_F(OnTrial, ACheckThatBecameReadyLaterStaysButAnOlderValidatorGoes) {
  release("new");
  driver.limits.validation = {Selector::parse("app=check").value()};
  has_validator = true;
  other_pods = {
      samples::share(Pod{.uid = "validator", .role = Pod::Role::validator, .ready = true, .ready_since = now - 1h})};
  grant();
  start_pod();
  pod->ready_since = now;
  set_check("check", now + 1s);
  const NodeStep step = settle();
  EXPECT_TRUE(deletes_pod(step) && step.pod_write->pod->uid == "validator" && step.evict.empty());
  other_pods = {samples::share(Pod{.uid = "next", .role = Pod::Role::validator, .ready = true})};
  settle();
  EXPECT_EQ(state(), "upgrade-done");
}

TEST_F(OnTrial, AFinishedUpgradeLeavesItsCostsAndWhatTheNodeHadBefore) {
  pod->image = "example.org/driver:1.0-ubuntu22.04";
  node.other_signals = {condition_signal("Xid")};
  node.gpu_capacity = 32;
  label({{label::gpu_count, "8"}});
  aim("new", "2");
  pool.target->revisions.clear();
  driver.spec_hash = "new";
  grant();
  node.other_signals.push_back(condition_signal("Later"));
  const Evictions evictions{2, {"job"}};
  troubles.evictions = &evictions;
  now += 10min;
  start_pod();
  pod->image = "example.org/driver:2.0-ubuntu22.04";
  settle();

  EXPECT_EQ(last_upgrade(), (LastUpgrade{.finished = now,
                                         .spec_hash = "new",
                                         .of_driver = true,
                                         .signals_before = {"condition Xid"},
                                         .evictions = evictions,
                                         .gpu_seconds = 4800}));
  const DriverChange change = DriverChange::parse(node.annotations.get(annotation::last_change)).value();
  EXPECT_EQ(std::tuple(change.time, version_in_image(change.from), version_in_image(change.to)),
            std::tuple(now, "1.0", "2.0"));
}

TEST(VersionInImage, IsTheTagUpToTheSystemOrTheStartOfADigest) {
  EXPECT_EQ(version_in_image("host:5000/driver:580-5.15.0-generic-ubuntu22.04"), "580");
  EXPECT_EQ(version_in_image("host/driver:580.1@sha256:00"), "580.1");
  EXPECT_EQ(version_in_image("host/driver@sha256:0123456789abcdef"), "sha256:0123456789ab");
  EXPECT_EQ(version_in_image("host:5000/driver"), "");
}

}  // namespace
}  // namespace gpufleet::rules
