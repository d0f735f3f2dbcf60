// The other tests trust the lab, so these show that it notices what they rule out.

#include <fmt/format.h>
#include <gtest/gtest-spi.h>

#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using TheLab = Fixture;

Json stand_in_driver(const std::string& name, const std::string& version) {
  Json set = lab::make_validator();
  const Json labels{{"app", name}, {rules::label::component, "nvidia-driver"}};
  set["metadata"]["name"] = name;
  set["spec"]["selector"]["matchLabels"] = labels;
  set["spec"]["template"]["metadata"]["labels"] = labels;
  set["spec"]["template"]["spec"]["containers"][0]["image"] = "driver:" + version;
  set["spec"]["template"]["spec"]["containers"][0]["env"][0] = {{"name", "DRIVER_CONFIG_DIGEST"}, {"value", version}};
  set["spec"]["template"]["spec"]["initContainers"][0] = {{"name", "manager"}, {"image", "manager:1"}};
  Json term{{"topologyKey", "kubernetes.io/hostname"}};
  term["labelSelector"]["matchLabels"][rules::label::component] = "nvidia-driver";
  set["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
      .push_back(term);
  return set;
}

TEST_F(TheLab, RunsPodsAndRecordsWhatARecklessControllerDoes) {
  const auto nodes = add_nodes("gpu", 2);
  EXPECT_NEAR(to_text(api.get(kinds::nodes, nodes[0])).size(), 15000, 1500);
  api.create(stand_in_driver("first", lab::old_version));
  lab::wait_until("the first drivers", [&] { return record.running(nodes, lab::old_version) == nodes; });
  add_workload("train", nodes[0]);
  set_cordon(nodes[1], true);

  api.create(stand_in_driver("second", lab::new_version));
  lab::wait_until("the second pods", [&] { return record.pods().size() == 5; });
  lab::ensure_stays(
      "anti-affinity keeps the second pods unbound",
      [&] {
        const auto pods = record.pods();
        return std::count_if(pods.begin(), pods.end(), [](const lab::PodView& pod) { return !pod.bound; }) == 2;
      },
      std::chrono::milliseconds(200));

  lab::Api reckless(plane.controller_kubeconfig());
  reckless.remove(kinds::daemon_sets, "first");
  lab::wait_until("the busy node to refuse its second driver", [&] {
    return record.driver_pod(nodes[0]).value_or(lab::PodView{}).refused &&
           !record.running(nodes, lab::new_version).empty();
  });
  EXPECT_THAT(record.other_digest_under_workload(), ElementsAre(nodes[0]));
  api.patch_status(kinds::pods, "train", {{"phase", "Succeeded"}}, lab::jobs_namespace);
  lab::wait_until("the second drivers", [&] { return record.running(nodes, lab::new_version) == nodes; });
  EXPECT_EQ(record.restarted(), nodes);
  EXPECT_THAT(record.restarted_under_workload(), ElementsAre(nodes[0]));
  EXPECT_THAT(record.restarted_uncordoned(), ElementsAre(nodes[0]));
  EXPECT_EQ(record.peak_cordoned(), 1U);
  EXPECT_THAT(record.evicted(), IsEmpty());

  EXPECT_THAT(record.with_two_drivers(), IsEmpty());
  Json careless = stand_in_driver("third", lab::new_version);
  careless["spec"]["template"]["spec"].erase("affinity");
  careless["spec"]["template"]["metadata"]["labels"][rules::label::component] = "nvidia-vgpu-host-manager";
  careless["spec"]["selector"] = {{"matchLabels", {{"app", "third"}}}};
  api.create(careless);
  lab::wait_until("pods that nothing repels to be bound", [&] { return record.with_two_drivers().size() == 2; });

  lab::Api powerless(plane.write_kubeconfig("powerless", token_for("default")));
  EXPECT_EQ(powerless.send({.path = kinds::nodes.path() + "?watch=true"}).status, 403);
  lab::wait_until("the audit log", [&] { return requests().size() == 2; });
  EXPECT_EQ(lab::tally(requests()), (std::map<std::string, int>{{"delete daemonsets", 1}, {"watch nodes", 1}}));
  EXPECT_EQ(requests().back().status, 403);
}

TEST_F(TheLab, AnInternalErrorInAControllersLogFailsTheTest) {
  const auto log_one_line = [&](const std::string& line) {
    start_controller({.command = {"sh", "-c", R"(echo "$0" >&2)", line}, .kubeconfig = plane.controller_kubeconfig()})
        .wait_for_exit();
  };
  log_one_line("error   cannot list and watch nodes");
  EXPECT_NO_THROW(ensure_no_internal_error());
  log_one_line("critical internal error at node gpu-0000: on purpose");
  EXPECT_NONFATAL_FAILURE(TearDown(), "internal error at node gpu-0000: on purpose");
  std::filesystem::remove(plane.dir().path() / "controller-2.log");  // TearDown runs once more
}

TEST(LabTools, AProgramsOutputAndExitCodeAreCaptured) {
  const auto outcome = lab::run({"sh", "-c", R"(cat; echo "$WORD" >&2; exit 3)"}, {"in", {{"WORD", "err"}}});
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_EQ(outcome.out, "in");
  EXPECT_EQ(outcome.err, "err\n");
  EXPECT_THAT([] { lab::run({"no-such-program"}); }, testing::ThrowsMessage<lab::Failure>(HasSubstr("not on PATH")));
}

TEST(LabTools, AFailedWaitSaysWhatWasAwaited) {
  const auto wait = [] {
    lab::wait_until(
        "rain", []() -> bool { throw lab::Failure("it is dry"); }, Duration(10));
  };
  EXPECT_THAT(wait, testing::ThrowsMessage<lab::Failure>(HasSubstr("for rain (it is dry)")));
}

TEST(LabTools, AKilledProgramLeavesNoChildAndNoFolder) {
  const lab::ScratchDir notes;
  const auto die = [&] {
    const lab::ScratchDir dir(notes.path());
    const lab::Process child({.argv = {"sleep", "600"}});
    notes.write("dir", dir.path().string());
    notes.write("child", std::to_string(child.pid()));
    raise(SIGKILL);
  };
  EXPECT_EXIT(die(), testing::KilledBySignal(SIGKILL), "");
  const std::string folder = lab::read_file(notes.path() / "dir");
  ASSERT_THAT(folder, HasSubstr("gpufleet-lab-"));
  lab::wait_until("the folder to go", [&] { return !std::filesystem::exists(folder); });
  const std::string command_file = fmt::format("/proc/{}/cmdline", lab::read_file(notes.path() / "child"));
  lab::wait_until("the child to end", [&] { return lab::read_file(command_file).empty(); });
}

}  // namespace
}  // namespace gpufleet::e2e
