#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

namespace gpufleet::informers {

/// How far the pod watch has come, and so how far the server's cache of pods has at least come.
class PodProgress {
 public:
  /// Any thread may ask.
  std::uint64_t version() const { return version_; }

  /// These two are for the transport's thread. A listener is dropped when it returns false.
  void listen(std::function<bool()> listener) { listeners_.push_back(std::move(listener)); }
  void advance(std::uint64_t version) {
    version_ = version;
    std::erase_if(listeners_, [](const auto& listener) { return !listener(); });
  }

 private:
  std::atomic<std::uint64_t> version_ = 0;
  std::vector<std::function<bool()>> listeners_;
};

}  // namespace gpufleet::informers
