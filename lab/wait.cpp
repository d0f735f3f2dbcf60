#include "lab/wait.hpp"

#include <fmt/format.h>

#include <thread>

#include "base/backoff.hpp"

namespace gpufleet::lab {

using namespace std::chrono_literals;

namespace {

Duration usual_patience() {
  const char* chosen = std::getenv("GPUFLEET_PATIENCE");
  if (chosen == nullptr) return default_patience;
  const auto parsed = parse_duration(chosen);
  if (!parsed) throw std::invalid_argument("GPUFLEET_PATIENCE: " + parsed.error().message());
  return *parsed;
}

}  // namespace

void wait_until(const std::string& what, const std::function<bool()>& condition, Duration patience) {
  if (patience == default_patience) patience = usual_patience();
  const auto start = std::chrono::steady_clock::now();
  for (int tries = 1;; ++tries) {
    std::string problem;
    try {
      if (condition()) return;
    } catch (const Failure& error) {
      problem = fmt::format(" ({})", error.what());
    }
    if (std::chrono::steady_clock::now() - start > patience) {
      throw Failure(fmt::format("waited {} for {}{}", format_duration(patience), what, problem));
    }
    std::this_thread::sleep_for(Backoff{2ms, 40ms}.after(tries));
  }
}

void ensure_stays(const std::string& what, const std::function<bool()>& condition, Duration span) {
  const auto end = std::chrono::steady_clock::now() + span;
  while (condition()) {
    if (std::chrono::steady_clock::now() >= end) return;
    std::this_thread::sleep_for(40ms);
  }
  throw Failure("this did not stay true: " + what);
}

}  // namespace gpufleet::lab
