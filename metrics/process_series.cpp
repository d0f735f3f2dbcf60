#include "metrics/process_series.hpp"

#include <unistd.h>

#include <ctime>
#include <fstream>

namespace gpufleet::metrics {

std::vector<prometheus::MetricFamily> process_series() {
  prometheus::ClientMetric cpu;
  cpu.counter.value = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  std::vector<prometheus::MetricFamily> families{
      {"process_cpu_seconds_total", "CPU time used, user and system.", prometheus::MetricType::Counter, {cpu}}};

  double mapped_pages = 0;
  double resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    prometheus::ClientMetric memory;
    memory.gauge.value = resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
    families.push_back({"process_resident_memory_bytes", "Resident memory.", prometheus::MetricType::Gauge, {memory}});
  }
  return families;
}

}  // namespace gpufleet::metrics
