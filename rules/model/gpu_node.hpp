#pragma once

// What a node's labels and pods say about its GPU and its driver.

#include "rules/model/labels.hpp"
#include "rules/model/pod.hpp"

namespace gpufleet::rules {

/// Whether Node Feature Discovery has found an NVIDIA device.
bool has_gpu_feature(const Labels& labels);
/// The owner that a node's labels name.
std::string_view labelled_owner(const Labels& labels);
/// Whether one has been scheduled to the node.
bool has_driver_pod(const std::vector<PodPtr>& pods);
/// The driver pod that decides a node's next step, or null. One that must go comes before one that may stay, and one
/// that has ended comes last: it holds no driver.
PodPtr driver_pod(const std::vector<PodPtr>& pods, const std::string& wanted_daemon_set);

}  // namespace gpufleet::rules
