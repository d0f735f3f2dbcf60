#include "tests/sim/run.hpp"

#include <algorithm>

namespace gpufleet::sim {

void Run::after(Duration delay, std::function<void()> task) {
  tasks_.push_back({now_ + delay, ++numbered_, std::move(task)});
  std::push_heap(tasks_.begin(), tasks_.end());
}

void Run::run_next() {
  std::pop_heap(tasks_.begin(), tasks_.end());
  const Task task = std::move(tasks_.back());
  tasks_.pop_back();
  now_ = task.due;
  task.work();
}

void Run::count(std::string_view what, std::int64_t times) {
  auto found = tally_.find(what);
  if (found == tally_.end()) found = tally_.emplace(what, 0).first;
  found->second += times;
}

void Run::happened(std::string_view what, std::string_view detail) {
  count(what);
  if (tracing_) note(fmt::format("{} {}", what, detail));
}

void Run::note(std::string_view line) {
  if (!tracing_ || !violation.empty()) return;
  trace.push_back(fmt::format("{:9.3f} {}", static_cast<double>(now_.count()) / 1000, line));
}

void Run::absorb(std::string_view text) {
  digest = (digest ^ std::hash<std::string_view>{}(text)) * 0x100000001b3 + now_.count();
}

void Run::violate(std::string_view guarantee, std::string_view detail) {
  if (violation.empty()) violation = fmt::format("{}: {}", guarantee, detail);
}

}  // namespace gpufleet::sim
