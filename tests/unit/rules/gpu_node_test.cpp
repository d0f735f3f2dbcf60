#include "rules/model/gpu_node.hpp"

#include <gtest/gtest.h>

namespace gpufleet::rules {
namespace {

PodPtr pod_of(const std::string& daemon_set, Phase phase = Phase::running) {
  return std::make_shared<const Pod>(Pod{.scheduled = true, .daemon_set = daemon_set, .phase = phase});
}

TEST(DriverPod, OneThatMustGoComesBeforeOneThatMayStay) {
  const PodPtr wanted = pod_of("wanted");
  const PodPtr other = pod_of("other");
  EXPECT_EQ(driver_pod({wanted, other}, "wanted"), other);
  EXPECT_EQ(driver_pod({other, wanted}, "wanted"), other);
}

TEST(DriverPod, OneThatHasEndedHidesNoneThatRuns) {
  const PodPtr ended_orphan = pod_of("", Phase::finished);
  for (const PodPtr& running : {pod_of("wanted"), pod_of("other")}) {
    EXPECT_EQ(driver_pod({ended_orphan, running}, "wanted"), running);
    EXPECT_EQ(driver_pod({running, ended_orphan}, "wanted"), running);
  }
  EXPECT_EQ(driver_pod({ended_orphan}, "wanted"), ended_orphan);
}

}  // namespace
}  // namespace gpufleet::rules
