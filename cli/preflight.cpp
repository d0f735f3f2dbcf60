#include "cli/preflight.hpp"

#include <spdlog/spdlog.h>

#include <future>

#include "kube/lease/elector.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::cli {
namespace {

using namespace std::chrono_literals;

bool may_pass_with_time(const kube::Response& response) {
  return (response.status == 0 && !response.misconfigured) || response.status == 429 || response.status >= 500;
}

struct Preflight {
  /// Nothing if a signal came first.
  std::optional<kube::Response> ask(const kube::Request& request) const {
    const auto promise = std::make_shared<std::promise<kube::Response>>();
    auto answer = promise->get_future();
    transport.send(request, [bell = &doorbell, promise](kube::Response response) {
      promise->set_value(std::move(response));
      bell->ring();
    });
    while (answer.wait_for(0s) != std::future_status::ready) {
      if (!doorbell.wait(request.timeout)) return std::nullopt;
    }
    return answer.get();
  }

  Result<void> check_access(const std::string& path, bool may_be_missing) const {
    const kube::Request request{.path = path, .timeout = 10s};
    bool warned = false;
    for (Duration pause = 200ms;; pause = std::min<Duration>(pause * 2, 5s)) {
      const auto response = ask(request);
      if (!response || response->ok() || (may_be_missing && response->status == 404)) return {};
      const SteadyTime now = transport.steady_now();
      if (!may_pass_with_time(*response) || now >= give_up) return failure(kube::describe(*response));
      if (!std::exchange(warned, true)) {
        spdlog::warn("{}; retrying for up to {}", kube::describe(*response), format_duration(patience));
      }
      probes.alive(now);
      const SteadyTime resume = std::min(now + std::max(pause, response->retry_after.value_or(pause)), give_up);
      while (transport.steady_now() < resume) {
        if (!doorbell.wait(resume - transport.steady_now())) return {};
      }
    }
  }

  kube::Transport& transport;
  Doorbell& doorbell;
  Probes& probes;
  Duration patience;
  SteadyTime give_up = transport.steady_now() + patience;
};

}  // namespace

Result<void> check_server(const ServiceOptions& options, kube::Transport& transport, Doorbell& doorbell,
                          Probes& probes) {
  const Preflight preflight{transport, doorbell, probes, options.startup_timeout};
  auto usable = preflight.check_access(kube::nodes.path() + "?limit=1", false);
  if (!usable || !options.leader_elect) return usable;
  return preflight.check_access(kube::leases.path(options.lease_namespace, options.lease_name), true);
}

}  // namespace gpufleet::cli
