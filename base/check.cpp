#include "base/check.hpp"

#include <fmt/format.h>

#include <filesystem>

namespace gpufleet {

void fail_check(std::string_view expectation, const char* file, int line) {
  throw CheckFailed(
      fmt::format("check failed at {}:{}: {}", std::filesystem::path(file).filename().string(), line, expectation));
}

}  // namespace gpufleet
