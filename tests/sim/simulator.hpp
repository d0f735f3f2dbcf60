#pragma once

#include <memory>

#include "tests/sim/run.hpp"

namespace gpufleet::sim {

struct Outcome {
  std::string violation;           // "guarantee: detail"; empty if all held
  std::uint64_t digest = 0;        // of every write and change, and its time
  std::vector<std::string> trace;  // if asked for
};

/// Runs the real controller against a simulated cluster, one seed at a time, on the calling thread.
class Simulator {
 public:
  Simulator();
  ~Simulator();
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;

  /// The outcome depends on the seed alone.
  Outcome run(std::uint64_t seed, bool tracing = false);
  /// From now on a check fails inside an actor at its first write, to show that this fails a seed.
  void plant_failed_check();
  /// Replays a seed, and gives its violation with the last lines of its trace.
  std::string explain(std::uint64_t seed, std::size_t lines = 40);
  /// Of all runs so far that were not traced.
  const Tally& tally() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpufleet::sim
