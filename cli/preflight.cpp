#include "cli/preflight.hpp"

#include <spdlog/spdlog.h>

#include <future>

#include "base/backoff.hpp"
#include "kube/api/response.hpp"
#include "kube/lease/elector.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::cli {
namespace {

using namespace std::chrono_literals;

constexpr Backoff startup_backoff{200ms, 5s};

bool may_pass_with_time(const kube::ApiError& error) {
  if (!error.answered()) return !error.misconfigured;
  return error.status == 429 || error.kind == kube::ApiError::Kind::server_fault;
}

struct Preflight {
  /// Nothing if a signal came first.
  std::optional<kube::Response> ask(const kube::Request& request) const {
    const auto promise = std::make_shared<std::promise<kube::Response>>();
    auto answer = promise->get_future();
    transport.send(request, [bell = &shutdown, promise](kube::Response response) {
      promise->set_value(std::move(response));
      bell->wake();
    });
    while (answer.wait_for(0s) != std::future_status::ready) {
      if (!shutdown.wait(request.timeout)) return std::nullopt;
    }
    return answer.get();
  }

  Result<void> check_access(const std::string& path, bool may_be_missing) const {
    const kube::Request request{.path = path, .timeout = 10s};
    for (int failures = 1;; ++failures) {
      const auto response = ask(request);
      if (!response || response->ok()) return {};
      const kube::ApiError error = kube::error_of(*response);
      if (may_be_missing && error.kind == kube::ApiError::Kind::not_found) return {};
      const SteadyTime now = transport.steady_now();
      if (!may_pass_with_time(error) || now >= give_up) return failure(error.message);
      if (failures == 1) spdlog::warn("{}; retrying for up to {}", error.message, format_duration(patience));
      probes.alive(now);
      const Duration pause = std::max(startup_backoff.after(failures), error.retry_after.value_or(Duration{}));
      const SteadyTime resume = std::min(now + pause, give_up);
      while (transport.steady_now() < resume) {
        if (!shutdown.wait(resume - transport.steady_now())) return {};
      }
    }
  }

  kube::Transport& transport;
  ShutdownWaiter& shutdown;
  Probes& probes;
  Duration patience;
  SteadyTime give_up = transport.steady_now() + patience;
};

}  // namespace

Result<void> check_server(const ServiceOptions& options, kube::Transport& transport, ShutdownWaiter& shutdown,
                          Probes& probes) {
  const Preflight preflight{transport, shutdown, probes, options.startup_timeout};
  auto usable = preflight.check_access(kube::nodes.path() + "?limit=1", false);
  if (!usable || !options.leader_elect) return usable;
  return preflight.check_access(kube::leases.path(options.lease_namespace, options.lease_name), true);
}

}  // namespace gpufleet::cli
