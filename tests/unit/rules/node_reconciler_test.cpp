#include "rules/upgrade/node_reconciler.hpp"

#include <gmock/gmock.h>

#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

using namespace std::chrono_literals;

kube::ApiError api_error(kube::ApiError::Kind kind) {
  return {kind, "the answer is no"};
}

/// A node whose driver pod is outdated, with a stand-in for its actor and the server.
class AReconciler : public testing::Test {
 protected:
  using Kind = kube::ApiError::Kind;
  using Next = PatchOutcome::Next;

  AReconciler() {
    const auto pool = samples::share(
        PoolView{.name = "p",
                 .label = "p",
                 .owner = "main",
                 .deploy_label = label::deploy_driver,
                 .daemon_set_uid = "ds",
                 .selects_on_pool = true,
                 .target = Target{.facts = {.hash = "new", .digest = "2"}, .current = {"new"}, .outdated = {"old"}}});
    facts.pods = {samples::share(Pod{.name = "driver",
                                     .uid = "pod",
                                     .scheduled = true,
                                     .daemon_set = "p",
                                     .daemon_set_uid = "ds",
                                     .revision_hash = "old",
                                     .digest = "1",
                                     .phase = Phase::running,
                                     .ready = true})};
    facts.assignment = {
        .operands = Operands::container, .owner = "main", .pool = pool, .running = pool, .driver = driver("main")};
    reconciler.set_facts(facts);
    store(next());
  }

  static DriverViewPtr driver(const std::string& id) {
    return samples::share(DriverView{.id = id, .policy = {.auto_upgrade = true}});
  }

  NodeAction next() {
    reconciler.set_version(std::max(heartbeat, facts.node->version));
    return reconciler.next(WallTime{}, now);
  }

  NodeAction admit() {
    reconciler.on_grant("main", facts.epoch);
    return next();
  }

  PatchOutcome fail(Kind kind) { return reconciler.patch_answered(api_error(kind), now, 0); }

  void store(const NodeAction& action) {
    Node node = *facts.node;
    const auto merge = [&](const Labels& stored, const char* map) {
      StringMap changes;
      for (const auto& item : at(action.patch, {"metadata", map}).items())
        changes[item.key()] = text_at(item.value(), {});
      return Labels(samples::with(samples::as_map(stored), changes));
    };
    node.labels = merge(node.labels, "labels");
    node.annotations = merge(node.annotations, "annotations");
    if (action.patch.contains("spec")) node.unschedulable = flag_at(action.patch, {"spec", "unschedulable"});
    node.version = std::max(heartbeat, node.version) + 1;
    reconciler.set_node(facts.node = samples::share(node));
    reconciler.patch_answered(std::nullopt, now, 0);
  }

  /// Takes the node as far as the reading of its pods, and gives it these.
  NodeAction cordon_with(std::vector<WorkloadPtr> pods) {
    store(admit());
    EXPECT_TRUE(next().start_reading);
    reconciler.reading()->listed(std::move(pods));
    NodeAction action = next();
    for (; !action.patch.is_null(); action = next()) store(action);
    return action;
  }

  /// What each driver is told: "slot", "wants", "nothing" or "gone".
  StringMap tell(bool backing_off = false) {
    StringMap told;
    for (const auto& [id, report] : reconciler.reports(now, backing_off, [](auto&) { return true; })) {
      told[id] = !report ? "gone" : report->holds_slot ? "slot" : report->wants_slot ? "wants" : "nothing";
    }
    return told;
  }

  static std::string reason_in(const NodeAction& action) {
    return text_at(action.patch, {"metadata", "annotations", annotation::reason});
  }

  NodeFacts facts{.node = samples::share(samples::gpu_node("n", {{label::pool, "p"}})), .epoch = 2};
  const PodPtr gated = samples::share(Pod{.uid = "gated",
                                          .daemon_set = "p",
                                          .daemon_set_uid = "ds",
                                          .revision_hash = "new",
                                          .digest = "2",
                                          .scheduling_gates = {"example.com/quota", scheduling_gate},
                                          .unready_version = 90});
  NodeReconciler reconciler;
  SteadyTime now{1h};
  std::uint64_t heartbeat = 0;
};

TEST_F(AReconciler, AWriteWithNoAnswerKeepsTheSlotUntilTheNodeHasAnotherVersion) {
  admit();
  EXPECT_EQ(fail(Kind::no_answer).next, Next::back_off);
  reconciler.set_version(facts.node->version);
  EXPECT_EQ(tell(), (StringMap{{"main", "slot"}}));
  reconciler.set_version(facts.node->version + 1);
  EXPECT_EQ(tell(), (StringMap{{"main", "wants"}}));
  EXPECT_THAT(tell(), testing::IsEmpty());
}

TEST_F(AReconciler, AnOlderVersionIsNoProofThatAWriteWithNoAnswerFailed) {
  heartbeat = 15;
  admit();
  fail(Kind::no_answer);
  heartbeat = 0;
  EXPECT_EQ(text_at(next().patch, {"metadata", "resourceVersion"}), "15");
  EXPECT_EQ(tell(), (StringMap{{"main", "slot"}}));
}

TEST_F(AReconciler, AnotherWriteSettlesOneWithNoAnswerButOnlyIfItIsApplied) {
  admit();
  fail(Kind::no_answer);
  EXPECT_THAT(reason_in(next()), testing::StartsWith("retrying since"));
  fail(Kind::forbidden);
  EXPECT_EQ(tell(), (StringMap{{"main", "slot"}}));
  store(next());
  next();
  EXPECT_EQ(tell(), (StringMap{{"main", "wants"}}));
}

TEST_F(AReconciler, TwoWritesWithNoAnswerInOneSecondAreBothSettled) {
  admit();
  fail(Kind::no_answer);
  store(next());
  admit();
  fail(Kind::no_answer);
  const NodeAction waiting = next();
  EXPECT_TRUE(waiting.patch.is_null());
  EXPECT_EQ(waiting.wake, now + 1s);
}

TEST_F(AReconciler, TheDriverThatGaveTheSlotCountsItAfterAChangeOfOwner) {
  admit();
  facts.assignment.driver = driver("team");
  ++facts.epoch;
  reconciler.set_facts(facts);
  EXPECT_EQ(tell(), (StringMap{{"main", "slot"}, {"team", "slot"}}));
  fail(Kind::not_sent);
  EXPECT_EQ(tell(), (StringMap{{"main", "gone"}, {"team", "wants"}}));
}

TEST_F(AReconciler, AGrantForAnEarlierAssignmentIsAnsweredAndNotUsed) {
  tell();
  reconciler.on_grant("main", facts.epoch - 1);
  EXPECT_EQ(next().patch, Json());
  EXPECT_EQ(tell(), (StringMap{{"main", "wants"}}));
}

TEST_F(AReconciler, AfterAConflictItKeepsItsTurnAndNamesTheNewestVersion) {
  EXPECT_TRUE(admit().urgent);
  EXPECT_EQ(fail(Kind::conflict).next, Next::read_node);
  EXPECT_EQ(tell(), (StringMap{{"main", "slot"}}));
  heartbeat = 70;
  const Json patch = next().patch;
  EXPECT_EQ(text_at(patch, {"metadata", "resourceVersion"}), "70");
  EXPECT_TRUE(flag_at(patch, {"spec", "unschedulable"}));
}

TEST_F(AReconciler, ARefusedCordonGivesTheSlotBackSaysWhyAndAsksAgainLater) {
  admit();
  const PatchOutcome outcome = fail(Kind::forbidden);
  EXPECT_EQ(outcome.next, Next::defer);
  EXPECT_EQ(outcome.event.value().reason, "DriverUpgradeDeferred");
  EXPECT_EQ(tell(), (StringMap{{"main", "nothing"}}));
  const NodeAction explanation = next();
  EXPECT_THAT(reason_in(explanation), testing::EndsWith("the answer is no"));
  store(explanation);
  now = next().wake.value();
  EXPECT_EQ(tell(), (StringMap{{"main", "wants"}}));
  admit();
  EXPECT_FALSE(fail(Kind::forbidden).event) << "one Event is enough";
}

TEST_F(AReconciler, ANodeWithNoSlotWritesNothingWhileAWatchIsDown) {
  EXPECT_FALSE(reconciler.set_watches_fresh(false));
  reconciler.set_queue_reason("full");
  EXPECT_EQ(next().patch, Json());
  EXPECT_TRUE(reconciler.set_watches_fresh(true));
  EXPECT_EQ(reason_in(next()), "full");
}

TEST_F(AReconciler, ANodeThatIsBackingOffAsksForNoSlot) {
  EXPECT_EQ(tell(/*backing_off=*/true), (StringMap{{"main", "nothing"}}));
}

TEST_F(AReconciler, QueueingWaitsBehindOtherWritesButTheFirstWriteOfANodeThatJoinsDoesNot) {
  reconciler = NodeReconciler(/*joined=*/true);
  reconciler.set_facts(facts);
  for (const bool first : {true, false}) {
    reconciler.set_queue_reason(first ? "full" : "paused");
    const NodeAction action = next();
    EXPECT_EQ(action.urgent, first);
    store(action);
  }
}

TEST_F(AReconciler, ADeletionWithNoAnswerIsRepeatedUntilItsOutcomeIsCertain) {
  ASSERT_TRUE(cordon_with({}).pod_write);
  reconciler.pod_write_answered(api_error(Kind::no_answer), now);
  facts.assignment.leave_unchanged = true;
  reconciler.set_facts(facts);
  ASSERT_TRUE(next().pod_write) << "although the node no longer needs it";
  reconciler.pod_write_answered(api_error(Kind::forbidden), now);
  const NodeAction explanation = next();
  EXPECT_EQ(reason_in(explanation), "cannot delete the driver pod: the answer is no");
  store(explanation);
  ASSERT_TRUE(next().pod_write);
  reconciler.pod_write_answered(api_error(Kind::not_found), now);
  reconciler.set_facts(facts);
  EXPECT_TRUE(reconciler.facts().pods.at(0)->deleting) << "although the watch does not show it yet";
  EXPECT_FALSE(next().pod_write);
}

TEST_F(AReconciler, ARefusedReleaseIsExplainedAndTriedAgainOnlyAfterAnotherLook) {
  cordon_with({});
  reconciler.pod_write_answered(std::nullopt, now);
  facts.pods = {gated};
  reconciler.set_facts(facts);
  const auto look = [&] {
    EXPECT_TRUE(next().start_reading);
    reconciler.reading()->listed(std::vector<WorkloadPtr>());
    return next();
  };
  ASSERT_EQ(look().pod_write.value().action, PodWrite::Action::release);
  EXPECT_EQ(reconciler.reading_not_before(), 90) << "a pod that landed before the gated one was made must be seen";
  EXPECT_FALSE(reconciler.pod_write_answered(api_error(Kind::forbidden), now));
  const NodeAction explanation = look();
  EXPECT_EQ(reason_in(explanation), "cannot let the driver pod start: the answer is no");
  store(explanation);
  ASSERT_TRUE(next().pod_write);
  EXPECT_TRUE(reconciler.pod_write_answered(std::nullopt, now));
  EXPECT_THAT(reconciler.facts().pods.at(0)->scheduling_gates, testing::ElementsAre("example.com/quota"));
}

TEST_F(AReconciler, AWriteThatLostARaceIsStillToBeMade) {
  for (const PodWrite& write : {PodWrite::release(gated), PodWrite::remove_unready(gated)}) {
    PodWriter writer;
    writer.begin(write, false, now);
    EXPECT_FALSE(writer.answered(api_error(Kind::conflict), now));
    std::vector pods{gated};
    writer.apply_to(pods);
    EXPECT_EQ(pods.front(), gated);
    EXPECT_EQ(writer.refusal(), "");
  }
}

TEST_F(AReconciler, AReplacementIsSentAgainUnderTheSameNameOnlyIfTheWatchNeverShowsIt) {
  const PodWrite write = PodWrite::replace(gated, {});
  EXPECT_EQ(write.body, PodWrite::replace(gated, {}).body);
  PodWriter writer;
  ASSERT_TRUE(writer.begin(write, false, now));
  EXPECT_TRUE(writer.answered(api_error(Kind::conflict), now));
  EXPECT_FALSE(writer.begin(write, false, now + 19s));
  EXPECT_TRUE(writer.begin(write, false, now + 20s));
}

TEST_F(AReconciler, AReplacementStaysWhileAnUnansweredRequestCouldCreateItAgain) {
  const PodWrite write = PodWrite::replace(gated, {});
  const PodWrite removal = PodWrite::remove(samples::share(Pod{.name = write.body["metadata"]["name"], .uid = "made"}));
  PodWriter writer;
  writer.begin(write, false, now);
  EXPECT_FALSE(writer.answered(api_error(Kind::no_answer), now));
  ASSERT_TRUE(writer.begin(write, false, now));
  EXPECT_TRUE(writer.answered(std::nullopt, now));
  EXPECT_FALSE(writer.begin(removal, true, now + 59s));
  EXPECT_EQ(writer.repeat_at(), now + 60s);
  EXPECT_TRUE(writer.begin(removal, true, now + 60s));
}

TEST_F(AReconciler, NoOtherPodStartsWhileAnUnansweredRequestCouldCreateAReplacement) {
  PodWriter writer;
  writer.begin(PodWrite::replace(gated, {}), false, now);
  EXPECT_FALSE(writer.answered(api_error(Kind::no_answer), now));
  EXPECT_FALSE(writer.begin(PodWrite::replace(samples::share(Pod{.uid = "next"}), {}), false, now + 59s));
  EXPECT_FALSE(writer.begin(PodWrite::release(gated), false, now + 59s));
  EXPECT_TRUE(writer.begin(PodWrite::release(gated), false, now + 60s));
}

TEST_F(AReconciler, ARefusedReplacementPausesNothingButItself) {
  const PodWrite write = PodWrite::replace(gated, {});
  PodWriter writer;
  writer.begin(write, false, now);
  EXPECT_TRUE(writer.answered(api_error(Kind::forbidden), now));
  EXPECT_THAT(writer.refusal(), testing::HasSubstr("the answer is no"));
  EXPECT_FALSE(writer.begin(write, false, now + 19s));
  EXPECT_TRUE(writer.begin(PodWrite::release(gated), true, now));
}

TEST_F(AReconciler, AnEvictionIsSentOnceAndARefusedOneAgainAfterAPause) {
  const WorkloadPtr job = samples::share(samples::job("train"));
  EXPECT_EQ(cordon_with({job}).evict.size(), 1U);
  EXPECT_THAT(next().evict, testing::IsEmpty());
  reconciler.reading()->eviction_answered(*job, kube::ApiError{Kind::eviction_refused, "no", "keep"}, now, 0);
  const NodeAction explanation = next();
  EXPECT_EQ(reason_in(explanation), "PodDisruptionBudget jobs/keep does not allow evicting pod jobs/train");
  store(explanation);
  const NodeAction waiting = next();
  EXPECT_THAT(waiting.evict, testing::IsEmpty());
  ASSERT_EQ(waiting.wake, now + 500ms);
  now += 500ms;
  EXPECT_EQ(next().evict.size(), 1U);
}

TEST_F(AReconciler, PodsThatWereReadAfterACordonAreForgottenWhenItIsLifted) {
  cordon_with({samples::share(samples::job("train"))});
  Node node = *facts.node;
  node.unschedulable = false;
  reconciler.set_node(samples::share(node));
  EXPECT_EQ(reconciler.reading(), nullptr);
}

}  // namespace
}  // namespace gpufleet::rules
