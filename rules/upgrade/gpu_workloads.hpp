#pragma once

#include "rules/model/views.hpp"

namespace gpufleet::rules {

// Which of a node's pods keep its driver in use.

/// The pods, with what depends on their node: on one for virtual machines any NVIDIA device counts as a GPU, and the
/// driver manager pauses some DaemonSets.
std::vector<WorkloadPtr> as_on_node(std::vector<WorkloadPtr> workloads, const Assignment& assignment);
/// Whether another driver cannot be loaded while this pod is there.
bool holds_a_gpu(const Workload& pod);

}  // namespace gpufleet::rules
