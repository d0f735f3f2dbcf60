#include "kube/lease/elector.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <mutex>

#include "base/json.hpp"
#include "kube/api/response.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::kube {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds lease_beyond_deadline = 5s;
/// Writes end this long before another may take over: for clocks that differ in rate, and for the server's last work.
constexpr Duration lease_write_margin = 2s;
constexpr int lease_release_attempts = 3;
constexpr Duration wait_for_open_writes = 2s;
constexpr Duration open_writes_poll = 50ms;

std::string micro_time(WallTime time) {
  std::string text = format_time(std::chrono::floor<std::chrono::seconds>(time));
  text.pop_back();
  return fmt::format("{}.{:03}000Z", text, time.time_since_epoch().count() % 1000);
}

}  // namespace

/// Only `deadline` is read from other threads than the transport's. One request or pause is pending at a time.
struct Elector::State : std::enable_shared_from_this<State> {
  State(Transport& way, LeaseOptions given) : transport(way), options(std::move(given)) {}

  /// Makes a callback that does nothing once the Elector is gone.
  template <class Step>
  auto guarded(Step step) {
    return [self = shared_from_this(), step](auto... arguments) {
      const std::lock_guard lock(self->mutex);
      if (!self->destroyed) step(std::move(arguments)...);
    };
  }

  template <class Step>
  void ask(const char* method, const Json& body, Step then) {
    Request request{method,
                    leases.path(options.namespace_name, method == std::string_view("POST") ? "" : options.name)};
    if (!body.is_null()) request.body = to_text(body);
    request.timeout = std::min<Duration>(resigned ? 2s : 5s, options.renew_deadline / 2);
    pending = transport.send(std::move(request), guarded(std::move(then)));
  }

  std::string holder() const { return text_at(record, {"spec", "holderIdentity"}); }
  bool ours() const { return holder() == options.identity; }
  std::chrono::seconds duration() const {
    return std::chrono::ceil<std::chrono::seconds>(options.renew_deadline) + lease_beyond_deadline;
  }

  /// Keeps the Lease in the response, if there is one.
  /// Clocks differ, so a Lease runs out by our own clock, counted from when we saw it change.
  bool adopt(const Response& response) {
    Json seen = Json::parse(response.body, nullptr, false);
    if (!response.ok() || text_at(seen, {"metadata", "resourceVersion"}).empty()) return false;
    if (!at(seen, {"spec"}).is_object()) seen["spec"] = Json::object();
    if (seen["spec"] != at(record, {"spec"})) {
      const auto seconds = std::clamp<std::int64_t>(number_at(seen, {"spec", "leaseDurationSeconds"}), 0, INT32_MAX);
      record_expires = transport.steady_now() + std::chrono::seconds(seconds);
    }
    record = std::move(seen);
    return true;
  }

  void read() {
    ask("GET", nullptr, [this](const Response& response) {
      const std::string before = holder();
      const bool missing = failed_with(response, ApiError::Kind::not_found);
      if (!missing && !adopt(response)) return failed(response);
      if (ours() || holder().empty()) return claim(missing);
      set_leading(false);
      // A deleted Lease is waited out too: its holder does not know yet.
      const Duration left = record_expires - transport.steady_now();
      if (left <= Duration{}) return claim(missing);
      if (holder() != before) spdlog::info("standing by: {} holds the Lease {}", holder(), full_name());
      last_problem.clear();
      wait(std::min(left, jittered_period()), false);
    });
  }

  Json claimed(bool create) const {
    Json lease = record;
    if (create) {
      lease["apiVersion"] = leases.api_version;
      lease["kind"] = leases.kind;
      lease["metadata"] = {{"name", options.name}, {"namespace", options.namespace_name}};
    }
    Json& spec = lease["spec"];
    spec["renewTime"] = micro_time(transport.wall_now());
    if (!ours()) {
      spec["acquireTime"] = spec["renewTime"];
      spec["leaseTransitions"] = create ? 0 : number_at(spec, {"leaseTransitions"}) % INT32_MAX + 1;
    }
    spec["holderIdentity"] = options.identity;
    spec["leaseDurationSeconds"] = duration().count();
    return lease;
  }

  /// Takes or renews the Lease. A leader renews without reading first, and reads only if its copy proves stale.
  void claim(bool create, bool without_reading = false) {
    const SteadyTime sent = transport.steady_now();
    if (!leading && options.open_writes->any(sent)) return wait(options.retry_period / 4, false);
    ever_claimed = true;
    ask(create ? "POST" : "PUT", claimed(create), [this, sent, without_reading](const Response& response) {
      if (adopt(response)) return renewed(sent);
      const bool conflict = failed_with(response, ApiError::Kind::conflict);
      if (without_reading && (conflict || failed_with(response, ApiError::Kind::not_found))) return read();
      if (conflict) return wait(leading ? options.retry_period / 4 : jittered_period(), false);
      failed(response);
    });
  }

  /// Our term counts from when the request was sent. Other replicas count from when they see it, which is later.
  void renewed(SteadyTime sent) {
    const SteadyTime now = transport.steady_now();
    last_problem.clear();
    if (now >= leads_until) set_leading(false);  // the process was held up, and another may have led meanwhile
    if (!leading && options.open_writes->any(now)) return wait(options.retry_period / 4, false);
    leads_until = sent + options.renew_deadline;
    if (now < leads_until) {
      if (expiry != 0) transport.cancel(expiry);
      expiry = transport.after(leads_until - now, guarded([this] { set_leading(false); }));
      deadline = sent + duration() - lease_write_margin;
      set_leading(true);
    }
    wait(std::max(sent + options.retry_period - now, Duration{}), true);
  }

  void failed(const Response& response) {
    const std::string problem = response.ok() ? "the answer is not a Lease" : describe(response);
    if (std::exchange(last_problem, problem) != problem) {
      spdlog::warn("cannot {} the Lease {}: {}", leading ? "renew" : "acquire", full_name(), problem);
    }
    const Duration usual = leading ? options.retry_period / 2 : jittered_period();
    wait(leading ? usual : std::max(usual, response.retry_after.value_or(usual)), false);
  }

  void wait(Duration delay, bool record_is_current) {
    pending = transport.after(delay, guarded([this, record_is_current] {
                                if (record_is_current && leading) return claim(false, true);
                                read();
                              }));
  }

  void set_leading(bool now_leading) {
    if (std::exchange(leading, now_leading) == now_leading) return;
    if (leading) {
      spdlog::info("leading: {} holds the Lease {}", options.identity, full_name());
    } else {
      deadline = SteadyTime{} - 24h;
      transport.cancel(std::exchange(expiry, 0));
      if (!resigned) spdlog::warn("lost the Lease {}; stopped writing and standing for election again", full_name());
    }
    if (options.changed && !destroyed) options.changed(leading);
  }

  void release_when_settled(const std::function<void()>& done, SteadyTime give_up) {
    const SteadyTime now = transport.steady_now();
    if (!options.open_writes->any(now)) return release(done, lease_release_attempts);
    if (now >= give_up) {
      spdlog::warn("leaving the Lease {} to run out, because a write may still be applied", full_name());
      return done();
    }
    transport.after(open_writes_poll, guarded([this, done, give_up] { release_when_settled(done, give_up); }));
  }

  /// Reads first, since a claim that was cut off may have been applied.
  void release(const std::function<void()>& done, int attempts) {
    ask("GET", nullptr, [this, done, attempts](const Response& found) {
      if (!adopt(found) || !ours()) return done();
      Json lease = claimed(false);
      lease["spec"]["holderIdentity"] = "";
      lease["spec"]["leaseDurationSeconds"] = 1;
      ask("PUT", lease, [this, done, attempts](const Response& response) {
        if (failed_with(response, ApiError::Kind::conflict) && attempts > 1) return release(done, attempts - 1);
        if (response.ok()) {
          spdlog::info("released the Lease {}", full_name());
        } else {
          spdlog::warn("cannot release the Lease {}: {}", full_name(), describe(response));
        }
        done();
      });
    });
  }

  Duration jittered_period() {
    return std::chrono::duration_cast<Duration>(options.retry_period * (1 + transport.jitter() / 2));
  }
  std::string full_name() const { return options.namespace_name + "/" + options.name; }

  Transport& transport;
  const LeaseOptions options;
  std::recursive_mutex mutex;  // so that a callback may destroy the Elector
  bool destroyed = false;
  std::atomic<SteadyTime> deadline{SteadyTime{} - 24h};
  Json record = Json::object();
  SteadyTime record_expires;
  SteadyTime leads_until;
  bool leading = false;
  bool ever_claimed = false;
  bool resigned = false;
  Transport::Handle pending = 0;
  Transport::Handle expiry = 0;
  std::string last_problem;
};

Elector::Elector(Transport& transport, LeaseOptions options)
    : state_(std::make_shared<State>(transport, std::move(options))) {
  const std::lock_guard lock(state_->mutex);
  state_->wait(Duration{}, false);
}

Elector::~Elector() {
  const std::lock_guard lock(state_->mutex);
  state_->destroyed = true;
}

SteadyTime Elector::write_deadline() const {
  return state_->deadline;
}

void Elector::resign(std::function<void()> done) {
  state_->transport.post(state_->guarded([state = state_.get(), then = std::move(done)] {
    const std::function<void()> finish = then ? then : [] {};
    if (std::exchange(state->resigned, true)) return finish();
    state->transport.cancel(state->pending);
    state->set_leading(false);
    if (!state->ever_claimed) return finish();
    state->release_when_settled(finish, state->transport.steady_now() + wait_for_open_writes);
  }));
}

}  // namespace gpufleet::kube
