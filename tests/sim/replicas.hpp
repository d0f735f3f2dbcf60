#pragma once

#include <list>

#include "actors/controller.hpp"
#include "kube/api/open_writes.hpp"
#include "kube/lease/elector.hpp"
#include "tests/sim/link.hpp"

namespace gpufleet::sim {

/// The controller's processes, put together as `gpufleet run --leader-elect` does, and what befalls them.
class Replicas {
 public:
  Replicas(Run& run, Store& store, ApiServer& server, const Weather& weather, caf::actor_system& system,
           metrics::Metrics& metrics);

  void start();
  /// A crash now or after some more writes, a graceful stop, or a partition from the server or the Lease.
  void strike();
  void crash_soon() { writes_until_crash_ = run_.random.between(1, 25); }
  void stop_striking() { writes_until_crash_ = 0; }
  void actors_idle(Duration next);
  /// Whether a leader has acted on every change, has no request under way, and can renew its Lease.
  bool informed();
  void stop_all();

 private:
  struct Process {
    Process(Run& run, Store& store, ApiServer& server, const Weather& weather, const std::string& identity)
        : link(run, store, server, weather, identity), lease_link(run, store, server, weather, identity) {}

    Link link;
    Link lease_link;
    std::shared_ptr<kube::OpenWrites> open_writes = std::make_shared<kube::OpenWrites>();
    std::unique_ptr<kube::Elector> elector;
    std::unique_ptr<actors::Controller> controller;
    bool stopping = false;
  };

  void follow_election(Process& process, bool leading);
  Process* leader();
  static void kill(Process& process);
  void crash(std::string_view fault);
  void resign(Process& process);
  void partition(Process& process, bool from_lease_only);

  Run& run_;
  Store& store_;
  ApiServer& server_;
  const Weather& weather_;
  caf::actor_system& system_;
  metrics::Metrics& metrics_;
  std::list<Process> processes_;  // stopped ones too: requests and actors may still refer to their links
  int max_concurrency_;
  int writes_until_crash_ = 0;
};

}  // namespace gpufleet::sim
