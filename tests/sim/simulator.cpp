#include "tests/sim/simulator.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <utility>

#include "tests/sim/control_plane.hpp"
#include "tests/sim/gangs.hpp"
#include "tests/sim/guarantees.hpp"
#include "tests/sim/replicas.hpp"
#include "tests/sim/views.hpp"

namespace gpufleet::sim {
namespace {

using namespace std::chrono_literals;
using Coordinator = caf::scheduler::test_coordinator;

/// Longer than the controller's longest timeout, 30 minutes, and a whole rollout after it.
constexpr Duration time_to_converge = 50min;
/// For status, which is debounced, and for what is left to tidy up.
constexpr Duration time_to_settle = 90s;
/// Long enough for every watch to end and begin again.
constexpr Duration time_to_stay_quiet = 200s;
constexpr int most_steps = 300'000;

/// One seed: edits and faults, then convergence, then silence.
class Story {
 public:
  Story(Run& run, caf::actor_system& system, metrics::Metrics& metrics)
      : run_(run),
        coordinator_(static_cast<Coordinator&>(system.scheduler())),
        replicas_(run, store_, server_, weather_, system, metrics),
        actor_lag_(run.random.pick<double>({0, 0.1, 0.5})) {
    if (run.tracing()) store_.observers.insert(store_.observers.begin(), [this](const Version& one) { show(one); });
    server_.write_observers.emplace_back([this](const kube::Request& request, const auto&...) {
      if (!converged_at_ || run_.now() < *converged_at_ + time_to_settle) return;
      run_.violate("no write once converged", fmt::format("{} {} {:.300}", request.method, request.path, request.body));
    });
  }

  void play() {
    if (run_.tests_deadline) return play_to_deadline();
    user_.set_up();
    if (user_.upstream() != nullptr) run_upstream();
    replicas_.start();
    if (run_.random.chance(0.25)) begin_faults();
    pass(run_.random.chance(0.85) ? 30s : run_.random.up_to(2s));
    // The manual asks for no edit until gpufleet has taken over.
    wait_until("the takeover", [this] {
      const Version* set = user_.upstream() == nullptr ? nullptr : store_.daemon_sets.with_uid(user_.upstream()->uid);
      return set == nullptr || !set->annotation("gpufleet.io/inputs").empty();
    });
    start_workloads();
    begin_faults();
    const double strikes = run_.random.pick<double>({0, 0.1, 0.35});
    for (int count = run_.random.between(2, 6); count > 0; --count) {
      if (run_.random.chance(strikes)) replicas_.strike();
      const auto mode = user_.intents().back().mode;
      user_.edit();
      if (user_.intents().back().mode != mode && run_.random.chance(0.4)) replicas_.crash_soon();
      pass(run_.random.up_to(run_.random.pick<Duration>({50ms, 2s, 15s, 90s})));
    }
    weather_ = {};
    server_.awkward_lists = false;
    replicas_.stop_striking();
    mig_managers_.stop_failing();
    user_.mend();
    if (run_.has_jobs) end_workloads();
    converge();
  }

  /// Lets every actor exit while the links that it refers to are still there.
  void end() {
    replicas_.stop_all();
    do {
      coordinator_.run();
      while (run_.next_due() <= run_.now()) run_.run_next();
    } while (coordinator_.has_job());
  }

 private:
  void run_upstream() {
    wait_until("upstream's drivers", [this] {
      const auto runs_one = [this](const Version* node) { return ready_driver_on(store_, node->name) != nullptr; };
      return std::all_of(store_.nodes.live.begin(), store_.nodes.live.end(), runs_one);
    });
    start_workloads();
    if (run_.random.chance(0.6)) user_.interrupt_upstream();
  }

  /// Leaders may change in the first half. Later, the wait for the Lease would be more than the deadline allows for.
  void play_to_deadline() {
    const Duration deadline = user_.set_up_for_deadline();
    replicas_.start();
    wait_until("the first drivers", [this] { return guarantees_.unconverged().empty(); });
    start_workloads();
    pass(2s);
    user_.upgrade_main();
    const Duration due = run_.now() + deadline + 3s;  // it counts from when the controller sees the first outdated node
    pass(run_.random.up_to(deadline / 4));
    const bool changes_leader = run_.random.chance(0.5);
    if (changes_leader) replicas_.strike();
    pass(deadline / 4);
    replicas_.stop_striking();
    // A job that holds nodes in the last third can end too late for them, or after the window has closed.
    pass(due - deadline / 3 - run_.now());
    const std::uint64_t last_third = store_.version();
    pass(due - run_.now());
    const auto is_upgraded = [this](const Version* node) {
      const Version* pod = ready_driver_on(store_, node->name);
      const std::string& version = user_.intents().back().driver("main")->version;
      return pod != nullptr && !in_flight(*node) && image_of(*pod).find(version) != std::string_view::npos;
    };
    const auto late = std::find_if_not(store_.nodes.live.begin(), store_.nodes.live.end(), is_upgraded);
    // Nodes are open in a soak, between windows and under a new leader, so a job may restart on one. It is then spared.
    const PolicyWish& policy = user_.intents().back().policies.at("careful");
    const auto spares_a_job = [&](const Version* node) {
      return std::ranges::any_of(versions_since(*node, last_third), [](const Version* seen) {
        return seen->annotation("gpufleet.io/reason").find("interrupted once") != std::string_view::npos;
      });
    };
    const bool is_forbidden = (!policy.stages.empty() || policy.window || changes_leader) &&
                              std::any_of(store_.nodes.live.begin(), store_.nodes.live.end(), spares_a_job);
    if (late != store_.nodes.live.end() && !is_forbidden) {
      run_.violate("the deadline is met when nothing forbids it",
                   fmt::format("{} is {:?}", (*late)->name, (*late)->annotation("gpufleet.io/reason")));
    }
    run_.count("work: deadlines");
    user_.mend();
    end_workloads();
    converge();
  }

  void start_workloads() {
    for (auto count = 1 + run_.random.below(store_.nodes.live.size() + 2); count > 0; --count)
      run_.has_jobs && (run_.tests_deadline || run_.random.chance(0.7)) ? gangs_.start() : workloads_.start();
  }

  void end_workloads() {
    gangs_.stop();
    workloads_.end_all();
  }

  void wait_until(std::string_view what, const std::function<bool()>& holds) {
    const Duration deadline = run_.now() + time_to_converge;
    while (run_.violation.empty() && !holds()) {
      if (run_.now() > deadline) run_.violate("the fleet converges", fmt::format("no end to the wait for {}", what));
      pass(2s);
    }
  }

  void begin_faults() {
    weather_ = Weather::draw(run_.random);
    server_.awkward_lists = run_.random.chance(0.3);
  }

  void converge() {
    const Duration deadline = run_.now() + time_to_converge;
    bool heard_of_mending = false;
    while (run_.violation.empty()) {
      // A controller that has yet to hear of the last edits may still act on older ones.
      if (replicas_.informed() && !std::exchange(heard_of_mending, true)) user_.answer_rollback();
      const std::string lack = replicas_.informed() ? guarantees_.unconverged() : "no leader is current";
      if (lack.empty()) break;
      if (run_.now() > deadline) run_.violate("the fleet converges", lack);
      pass(10s);
    }
    workloads_.end_jobs_under_refused_drivers();
    pass(20s);
    run_.note("the fleet has converged");
    converged_at_ = run_.now();
    pass(time_to_settle + time_to_stay_quiet);
    if (const std::string lack = guarantees_.unconverged(); !lack.empty()) run_.violate("it stays converged", lack);
  }

  void pass(Duration duration) {
    const auto over = std::make_shared<bool>(false);
    run_.after(duration, [over] { *over = true; });
    while (!*over && run_.violation.empty()) step();
  }

  /// One message to one actor, or one event of the world. Actors may fall behind the world by a moment.
  void step() {
    if (++steps_ > most_steps) return run_.violate("the fleet converges", "the controller never comes to rest");
    auto& jobs = coordinator_.jobs;
    if (jobs.empty()) {
      idle_at_ = run_.next_due();
      if (idle_at_ > run_.now()) replicas_.actors_idle(idle_at_);
      return run_.run_next();
    }
    if (run_.next_due() <= idle_at_ + 100ms && run_.random.chance(actor_lag_)) return run_.run_next();
    std::swap(jobs.front(), jobs[run_.random.below(jobs.size())]);
    coordinator_.run_once();
  }

  void show(const Version& change) {
    if (change.table == &store_.leases) return;
    const Caller* caller = server_.caller();
    const std::string author = caller != nullptr
                                   ? fmt::format("{} (knows @{})", caller->identity, caller->horizon.version)
                               : user_.acting() ? "user"
                                                : "cluster";
    run_.note(fmt::format("{}: {}", author, describe_change(change)));
  }

  Run& run_;
  Coordinator& coordinator_;
  Weather weather_;
  Store store_{run_};
  ApiServer server_{run_, store_};
  ControlPlane control_plane_{run_, store_};
  Kubelets kubelets_{run_, store_};
  Workloads workloads_{run_, store_, kubelets_};
  Gangs gangs_{run_, store_};
  MigManagers mig_managers_{run_, store_};
  User user_{run_, store_, server_, workloads_};
  Guarantees guarantees_{run_, store_, server_, user_, kubelets_, mig_managers_};
  Replicas replicas_;
  double actor_lag_;
  int steps_ = 0;
  Duration idle_at_{};
  std::optional<Duration> converged_at_;
};

struct TestingConfig : caf::actor_system_config {
  TestingConfig() { set("scheduler.policy", caf::atom("testing")); }
};

}  // namespace

struct Simulator::State {
  metrics::Metrics metrics;
  TestingConfig config;
  caf::actor_system system{config};
  Tally tally;
  bool plants_failed_check = false;
};

Simulator::Simulator() : state_(std::make_unique<State>()) {
  spdlog::set_level(spdlog::level::critical);
  static_cast<Coordinator&>(state_->system.scheduler()).run();
}

Simulator::~Simulator() = default;

Outcome Simulator::run(std::uint64_t seed, bool tracing) {
  Tally discarded;
  Run run(seed, tracing, tracing ? discarded : state_->tally);
  run.plants_failed_check = state_->plants_failed_check;
  const std::size_t actors_before = state_->system.registry().running();
  {
    Story story(run, state_->system, state_->metrics);
    try {
      story.play();
    } catch (const std::exception& fault) {  // outside an actor, as in an informer
      run.violate("no internal error", fault.what());
    }
    story.end();
  }
  static_cast<Coordinator&>(state_->system.scheduler()).run();
  if (state_->system.registry().running() > actors_before) run.violate("actors end with their term", "some remain");
  run.count("work: simulated seconds", run.now() / 1s);
  return {std::move(run.violation), run.digest, std::move(run.trace)};
}

void Simulator::plant_failed_check() {
  state_->plants_failed_check = true;
}

std::string Simulator::explain(std::uint64_t seed, std::size_t lines) {
  const Outcome outcome = run(seed, true);
  std::string text;
  for (std::size_t index = outcome.trace.size() - std::min(lines, outcome.trace.size()); index < outcome.trace.size();
       ++index) {
    text += outcome.trace[index] + "\n";
  }
  return text +
         fmt::format("seed {}: {}\n", seed, outcome.violation.empty() ? "all guarantees held" : outcome.violation);
}

const Tally& Simulator::tally() const {
  return state_->tally;
}

}  // namespace gpufleet::sim
