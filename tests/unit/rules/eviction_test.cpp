#include "rules/upgrade/eviction.hpp"

#include <gmock/gmock.h>

#include "tests/unit/rules/samples.hpp"

namespace gpufleet::rules {
namespace {

template <class Change>
WorkloadPtr job_with(const std::string& name, Change change) {
  Workload pod = samples::job(name);
  change(pod);
  return samples::share(pod);
}

TEST(Eviction, OnlyLiveGpuPodsThatTheDriverManagerDoesNotPauseAreEvicted) {
  const Clearance clearance =
      gpu_pods_to_evict({samples::share(samples::job("train")), samples::share(samples::job("web", false)),
                         job_with("over", [](Workload& pod) { pod.phase = Phase::finished; }),
                         job_with("exporter", [](Workload& pod) { pod.paused_by_manager = true; })},
                        {});
  EXPECT_EQ(name_pods(clearance.pods), "pod jobs/train");
  EXPECT_EQ(clearance.refusal, "");
}

TEST(Eviction, ARefusalNamesThePodAndTheSettingThatLiftsIt) {
  const auto bare = job_with("bare", [](Workload& pod) { pod.controller_kind = ""; });
  const auto scratch = job_with("scratch", [](Workload& pod) { pod.empty_dir = true; });
  const auto stray = job_with("stray", [](Workload& pod) {
    pod.controller_kind = "DaemonSet";
    pod.daemon_set_missing = true;
  });
  EXPECT_EQ(gpu_pods_to_evict({bare}, {}).refusal,
            "pod jobs/bare has no controller; evicting it needs podDeletion.force");
  EXPECT_THAT(gpu_pods_to_evict({scratch}, {.force = true}).refusal, testing::HasSubstr("podDeletion.deleteEmptyDir"));
  EXPECT_THAT(pods_to_drain({stray}, {}).refusal, testing::HasSubstr("drain.force"));
  EXPECT_EQ(gpu_pods_to_evict({bare, scratch, stray}, {.force = true, .delete_empty_dir = true}).refusal, "");
}

TEST(Eviction, ADrainSparesLabelledPodsOrphanedDriversAndWhatItsSelectorLeavesOut) {
  const auto pod = [](const char* name, const StringMap& labels) {
    return samples::share(samples::job(name, false, labels));
  };
  const Clearance clearance =
      pods_to_drain({pod("web", {}), pod("kept", {{label::drain_skip, "true"}}),
                     pod("driver", {{label::component, "nvidia-driver"}}), pod("db", {{"tier", "db"}})},
                    {.drain_selector = *Selector::parse("tier!=db")});
  EXPECT_EQ(name_pods(clearance.pods), "pod jobs/web");
}

}  // namespace
}  // namespace gpufleet::rules
