#pragma once

#include <atomic>
#include <thread>

#include "lab/api.hpp"
#include "lab/objects.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::bench {

/// Upstream's upgrade loop watches no pods and waits on a two-minute timer. While this object lives, it wakes that
/// loop twice a second by changing a label that the loop does watch, on a node with no GPU.
class Nudger {
 public:
  explicit Nudger(lab::Api& api) {
    api.apply(lab::make_node(node, {.gpu = false}));
    thread_ = std::thread([this, &api] {
      for (; !stopping_; std::this_thread::sleep_for(std::chrono::milliseconds(500))) nudge(api);
    });
  }
  ~Nudger() {
    stopping_ = true;
    thread_.join();
  }
  Nudger(const Nudger&) = delete;
  Nudger& operator=(const Nudger&) = delete;

 private:
  static constexpr const char* node = "nudge";

  static void nudge(lab::Api& api) {
    const std::string tick = std::to_string(std::chrono::steady_clock::now().time_since_epoch().count());
    api.send({.method = "PATCH",
              .path = lab::kinds::nodes.path({}, node),
              .body = to_text({{"metadata", {{"labels", {{rules::label::upgrade_skip, tick}}}}}}),
              .content_type = kube::merge_patch_type});
  }

  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace gpufleet::bench
