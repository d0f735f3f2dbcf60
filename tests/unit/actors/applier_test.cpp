#include <gmock/gmock.h>

#include <caf/scheduler/test_coordinator.hpp>
#include "actors/shell.hpp"
#include "tests/support/manual_transport.hpp"

namespace gpufleet::actors {
namespace {

using namespace std::chrono_literals;

struct OneThreadConfig : caf::actor_system_config {
  OneThreadConfig() { set("scheduler.policy", caf::atom("testing")); }
};

/// The real actor, with a server that the test plays.
class TheApplier : public testing::Test {
 protected:
  TheApplier() { tell(applier, KindFreshness{kube::config_maps, true}); }
  ~TheApplier() override {
    dismiss(applier);
    run();
  }

  void run() { static_cast<caf::scheduler::test_coordinator&>(system.scheduler()).run(); }
  static Json map(const std::string& name) { return {{"metadata", {{"name", name}, {"labels", {{"part-of", "x"}}}}}}; }
  static std::string stored(const std::string& name) {
    Json body = map(name);
    body["metadata"].update({{"uid", "uid-" + name}, {"resourceVersion", "7"}});
    return to_text(body);
  }
  void want(rules::Manifests manifests) {
    tell(applier, Apply{"set",
                        {std::make_shared<rules::Manifests>(std::move(manifests)),
                         rules::Selector::parse("part-of=x").value()}});
    run();
  }
  std::vector<std::string> requests() const {
    std::vector<std::string> all;
    for (const auto& call : transport.calls) all.push_back(call.request.method + " " + call.request.path);
    return all;
  }

  support::ManualTransport transport;
  metrics::Metrics metrics;
  OneThreadConfig config;
  caf::actor_system system{config};
  std::vector<std::string> internal_errors;
  ContextPtr context = std::make_shared<Context>(
      Context{system, transport, metrics, "gpu", "", std::make_shared<kube::Gateway>(transport, kube::GatewayOptions{}),
              nullptr, std::make_shared<informers::UnchangedVersions>(),
              [this](const std::string& what) { internal_errors.push_back(what); }});
  ApplierActor applier = spawn_applier(context);
};

TEST_F(TheApplier, AppliesAnObjectAndPrunesItWithPreconditionsOnceItIsNoLongerWanted) {
  want({{kube::config_maps, map("a")}});
  ASSERT_THAT(requests(),
              testing::ElementsAre("PATCH /api/v1/namespaces/gpu/configmaps/a?fieldManager=gpufleet&force=true"));
  transport.answer({.status = 201, .body = stored("a")});
  run();
  EXPECT_THAT(requests(), testing::IsEmpty());

  want({});
  ASSERT_THAT(requests(), testing::ElementsAre("DELETE /api/v1/namespaces/gpu/configmaps/a"));
  EXPECT_EQ(transport.calls.at(0).request.body, R"({"preconditions":{"resourceVersion":"7","uid":"uid-a"}})");
  transport.answer({.status = 403});
  run();
  EXPECT_THAT(requests(), testing::IsEmpty());
  transport.advance(500ms);
  run();
  ASSERT_EQ(requests().size(), 1U);
  transport.answer({.status = 200});
  run();
  transport.advance(1h);
  run();
  EXPECT_THAT(requests(), testing::IsEmpty());
  EXPECT_THAT(internal_errors, testing::IsEmpty());
}

TEST_F(TheApplier, MakesAgainWhatItsWatchNeverShowedOnceThatWatchIsBack) {
  want({{kube::config_maps, map("a")}});
  transport.answer({.status = 201, .body = stored("a")});
  run();
  for (const bool fresh : {false, true}) tell(applier, KindFreshness{kube::config_maps, fresh});
  run();
  ASSERT_EQ(requests().size(), 1U);
  transport.answer({.status = 201, .body = stored("a")});
}

TEST_F(TheApplier, RepairsAnEditThatOvertakesTheAnswerToItsOwnWrite) {
  want({{kube::config_maps, map("a")}});
  const rules::Object edited{
      .kind = kube::config_maps, .name = "a", .uid = "uid-a", .version = 8, .body = {{"metadata", {{"name", "a"}}}}};
  tell(applier, Updates{{{std::make_shared<const rules::Object>(edited)}}});
  run();
  transport.answer({.status = 201, .body = stored("a")});
  run();
  ASSERT_EQ(requests().size(), 1U);
  transport.answer({.status = 200, .body = stored("a")});
}

TEST_F(TheApplier, ReportsAnExceptionAsAnInternalError) {
  tell(applier, Updates{{{std::make_shared<const rules::Node>()}}});
  run();
  EXPECT_EQ(internal_errors.size(), 1U);
}

}  // namespace
}  // namespace gpufleet::actors
