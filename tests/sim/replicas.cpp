#include "tests/sim/replicas.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "tests/sim/intent.hpp"
#include "tests/sim/views.hpp"

namespace gpufleet::sim {

using namespace std::chrono_literals;

Replicas::Replicas(Run& run, Store& store, ApiServer& server, const Weather& weather, caf::actor_system& system,
                   metrics::Metrics& metrics)
    : run_(run),
      store_(store),
      server_(server),
      weather_(weather),
      system_(system),
      metrics_(metrics),
      max_concurrency_(run.random.pick<int>({2, 32, 32})) {
  server.write_observers.emplace_back([this](const auto&...) {
    if (writes_until_crash_ == 0 || --writes_until_crash_ > 0) return;
    run_.after({}, [this] { crash("fault: crash after the Nth write"); });
  });
}

void Replicas::start() {
  const std::string identity = fmt::format("replica-{}", processes_.size() + 1);
  Process& process = processes_.emplace_back(run_, store_, server_, weather_, identity);
  // Six times the default, because renewals would otherwise be most of a run's work.
  kube::LeaseOptions lease{.namespace_name = operator_namespace,
                           .name = "leader",
                           .identity = identity,
                           .renew_deadline = 60s,
                           .retry_period = 20s,
                           .changed = [this, &process](bool leading) { follow_election(process, leading); }};
  lease.open_writes = process.open_writes;
  process.elector = std::make_unique<kube::Elector>(process.lease_link, std::move(lease));
}

void Replicas::follow_election(Process& process, bool leading) {
  process.controller.reset();
  if (!leading || process.stopping) return;
  run_.happened("work: terms as leader");
  process.link.begin_term();
  actors::ControllerOptions options{operator_namespace, "registry.example/manager:1"};
  if (run_.manages_operands) options.operand_images = operand_images();
  options.gateway.max_concurrency = max_concurrency_;
  options.node_batch = processes_.size() % 2 == 1 ? 1 : 3;  // as small beside these fleets as it is beside real ones
  options.gateway.bulk_turns = options.node_batch;
  options.gateway.open_writes = process.open_writes;
  options.gateway.write_deadline = [this, &process] {
    check(!std::exchange(run_.plants_failed_check, false), "nothing was planted");
    return process.elector->write_deadline();
  };
  options.on_internal_error = [this](const std::string& what) { run_.violate("no internal error", what); };
  process.controller = std::make_unique<actors::Controller>(system_, process.link, metrics_, std::move(options));
}

Replicas::Process* Replicas::leader() {
  const auto found = std::find_if(processes_.begin(), processes_.end(),
                                  [](const Process& process) { return process.controller != nullptr; });
  return found == processes_.end() ? nullptr : &*found;
}

void Replicas::strike() {
  Process* process = leader();
  const std::size_t choice = run_.random.below(10);
  if (choice < 5 || process == nullptr) {
    crash_soon();
  } else if (choice == 5) {
    crash("fault: crash");
  } else if (choice == 6) {
    resign(*process);
  } else {
    partition(*process, choice == 7);
  }
}

void Replicas::kill(Process& process) {
  process.stopping = true;
  process.link.close();
  process.lease_link.close();
  process.controller.reset();
  process.elector.reset();
}

void Replicas::crash(std::string_view fault) {
  Process* process = leader();
  if (process == nullptr) return;
  run_.happened(fault);
  if (std::any_of(store_.nodes.live.begin(), store_.nodes.live.end(), [](auto* node) { return in_flight(*node); })) {
    run_.count("fault: crash with a node in flight");
  }
  const auto is_orphan = [](const Version* pod) { return is_driver_pod(*pod) && pod->owner_uid.empty(); };
  if (std::any_of(store_.pods.live.begin(), store_.pods.live.end(), is_orphan)) {
    run_.count("fault: crash during a migration");
  }
  kill(*process);
  start();
}

void Replicas::resign(Process& process) {
  run_.happened("fault: leader stops and releases the Lease");
  process.stopping = true;
  process.controller.reset();
  process.elector->resign({});
  run_.after(7s, [&process] { kill(process); });
  run_.after(run_.random.up_to(2s), [this] { start(); });
}

void Replicas::partition(Process& process, bool from_lease_only) {
  run_.happened(from_lease_only ? "fault: leader cut off from the Lease" : "fault: leader cut off from the server");
  const Duration duration = run_.random.up_to(from_lease_only ? 200s : 100s);
  process.lease_link.cut(duration);
  if (!from_lease_only) process.link.cut(duration);
  if (run_.random.chance(0.6)) start();
}

void Replicas::actors_idle(Duration next) {
  for (Process& process : processes_) {
    if (process.controller) process.link.actors_idle(next);
  }
}

bool Replicas::informed() {
  const Process* process = leader();
  return process != nullptr && process->link.informed() && !process->lease_link.is_cut();
}

void Replicas::stop_all() {
  for (Process& process : processes_) kill(process);
}

}  // namespace gpufleet::sim
