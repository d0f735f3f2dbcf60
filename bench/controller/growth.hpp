#pragma once

// Jobs that are run at one size and at ten times that size, to show how their cost grows.

#include <functional>
#include <string>
#include <vector>

namespace gpufleet::bench {

struct Cost {
  double cpu_s = 0;  // of the job alone, without the start of the process unless that is the job
  double peak_mib = 0;
  std::size_t writes = 0;
};

struct GrowthCase {
  std::string name;
  std::size_t size = 0;  // the smaller one
  std::string unit;
  std::function<Cost(std::size_t size)> measure;
};

const std::vector<GrowthCase>& growth_cases();

}  // namespace gpufleet::bench
