#include <benchmark/benchmark.h>

#include "bench/synthetic/objects.hpp"
#include "informers/informers.hpp"
#include "rules/fleet/fleet.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::bench {
namespace {

rules::ObjectPtr driver_object(const Json& driver) {
  return informers::decode_object(rules::nvidia_drivers, driver.dump()).value();
}

/// Nodes shared evenly between drivers, and resolved once.
struct ResolvedFleet {
  explicit ResolvedFleet(const benchmark::State& state)
      : nodes(static_cast<std::size_t>(state.range(0))), drivers(static_cast<std::size_t>(state.range(1))) {
    for (std::size_t index = 0; index < drivers; ++index) {
      fleet.apply({driver_object(synthetic_driver(synthetic_driver_name(index), "580.65.06"))});
    }
    for (std::size_t index = 0; index < nodes; ++index) {
      fleet.apply({informers::decode_node(node(index).text()).value()});
    }
    fleet.resolve();
  }

  SyntheticNode node(std::size_t index) const { return {index, synthetic_driver_name(index % drivers)}; }

  /// Applies the two updates in turn, and checks how many nodes hear of each.
  void measure(benchmark::State& state, const std::array<rules::Update, 2>& updates, std::size_t least_affected) {
    std::size_t rounds = 0;
    for ([[maybe_unused]] auto iteration : state) {
      fleet.apply(updates.at(rounds++ % 2));
      if (fleet.resolve().nodes.size() < least_affected) state.SkipWithError("the change did not reach its nodes");
    }
  }

  std::size_t nodes;
  std::size_t drivers;
  rules::Fleet fleet{home_namespace, manager_image};
};

void change_first_driver(benchmark::State& state, const char* spec_changes) {
  ResolvedFleet resolved(state);
  const Json before = synthetic_driver(synthetic_driver_name(0), "580.65.06");
  Json after = before;
  after["metadata"]["generation"] = 2;
  after["spec"].merge_patch(Json::parse(spec_changes));
  resolved.measure(state, {{{driver_object(after)}, {driver_object(before)}}}, resolved.nodes / resolved.drivers);
}

void fleet_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"nodes", "drivers"})->Args({5'000, 200})->Args({50'000, 1})->Args({50'000, 200});
}

void resolve_selector_change(benchmark::State& state) {
  change_first_driver(state, R"({"nodeSelector": {"rack": "none"}})");
}
BENCHMARK(resolve_selector_change)->Apply(fleet_sizes)->Iterations(10)->Unit(benchmark::kMillisecond);

void resolve_version_change(benchmark::State& state) {
  change_first_driver(state, R"({"version": "580.95.05"})");
}
BENCHMARK(resolve_version_change)->Apply(fleet_sizes)->Iterations(10)->Unit(benchmark::kMillisecond);

void resolve_conflict_over_all_nodes(benchmark::State& state) {
  change_first_driver(state, R"({"nodeSelector": null})");
}
BENCHMARK(resolve_conflict_over_all_nodes)
    ->ArgNames({"nodes", "drivers"})
    ->Args({50'000, 200})
    ->Iterations(10)
    ->Unit(benchmark::kMillisecond);

/// This must not grow with the fleet.
void resolve_node_change(benchmark::State& state) {
  ResolvedFleet resolved(state);
  SyntheticNode node = resolved.node(0);
  const auto before = informers::decode_node(node.text()).value();
  node.unschedulable = true;
  resolved.measure(state, {{{informers::decode_node(node.text()).value()}, {before}}}, 1);
}
BENCHMARK(resolve_node_change)->Apply(fleet_sizes)->Iterations(10'000)->Unit(benchmark::kMicrosecond);

void render_daemon_set(benchmark::State& state) {
  const auto driver = rules::read_nvidia_driver(driver_object(synthetic_driver("main", "580.65.06")), {});
  const rules::DriverSpec& spec = *driver.spec.value();
  const rules::RenderContext context{home_namespace, manager_image, "containerd"};
  const rules::Platform key{"ubuntu", "22.04"};
  for ([[maybe_unused]] auto iteration : state) {
    if (!rules::render(spec, key, rules::daemon_set_name(spec, key), context)) state.SkipWithError("not rendered");
  }
}
BENCHMARK(render_daemon_set)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace gpufleet::bench
