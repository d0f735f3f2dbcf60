#pragma once

#include <functional>
#include <stdexcept>

#include "base/time.hpp"

namespace gpufleet::lab {

/// Whatever goes wrong in the lab is thrown as this. GoogleTest fails the test with its message.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Generous, because only a failing run waits that long.
inline constexpr Duration default_patience = std::chrono::seconds(60);

/// Polls until the condition holds, or throws "waited 60s for WHAT". A Failure inside the condition counts as "not
/// yet", and the last one is quoted.
void wait_until(const std::string& what, const std::function<bool()>& condition, Duration patience = default_patience);

/// Polls for the whole of `span`, and throws as soon as the condition does not hold.
void ensure_stays(const std::string& what, const std::function<bool()>& condition,
                  Duration span = std::chrono::seconds(1));

}  // namespace gpufleet::lab
