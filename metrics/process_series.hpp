#pragma once

#include <prometheus/metric_family.h>

#include <vector>

namespace gpufleet::metrics {

/// This process's CPU time and resident memory, under Prometheus's customary names.
std::vector<prometheus::MetricFamily> process_series();

}  // namespace gpufleet::metrics
