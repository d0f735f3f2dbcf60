#pragma once

#include <stdexcept>
#include <string_view>

namespace gpufleet {

/// A fault in gpufleet itself. Bad input never causes one.
class CheckFailed : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn]] void fail_check(std::string_view expectation, const char* file, int line);

/// Throws CheckFailed unless the expectation holds. It is on in every build.
inline void check(bool holds, std::string_view expectation, const char* file = __builtin_FILE(),
                  int line = __builtin_LINE()) {
  if (!holds) [[unlikely]]
    fail_check(expectation, file, line);
}

}  // namespace gpufleet
