#include "rules/pools/pool.hpp"

#include <fmt/format.h>

#include "base/check.hpp"

namespace gpufleet::rules {
namespace {

bool is_needed(const DaemonSetWrite& write) {
  return write.action != DaemonSetWrite::Action::none;
}

NextWrite create_daemon_set(const PoolFacts& pool, const Result<DesiredDaemonSet>& desired) {
  if (!desired) return {.problem = desired.error().message()};
  if (pool.would_delete_an_orphan) {
    return {.problem = fmt::format(
                "DaemonSet {} is not created yet: it would adopt and delete a driver pod on a node of another pool",
                pool.name)};
  }
  return {write_to_create(*desired)};
}

}  // namespace

NextWrite next_write(const PoolFacts& pool, const std::function<Result<DesiredDaemonSet>()>& render_pool,
                     const std::function<bool(const Target&)>& all_nodes_run) {
  using Action = DaemonSetWrite::Action;
  if (pool.disabled) return {};
  const bool wanted = pool.spec != nullptr && pool.has_routed_nodes;
  if (pool.live == nullptr) return wanted ? create_daemon_set(pool, render_pool()) : NextWrite{};

  const DriverDaemonSet& live = *pool.live;
  if (live.deleting) return {};
  if (pool.orphaning == Orphaning::due) return {{.action = Action::orphan}};
  if (DaemonSetWrite write = write_safeguards(live); is_needed(write)) return {std::move(write)};
  if (pool.held) return {};
  if (wanted) {
    const auto desired = render_pool();
    if (!desired) return {.problem = desired.error().message()};
    const auto live_is_proven = [&] {
      const auto target = target_of(live, pool.revisions);
      return target && all_nodes_run(*target);
    };
    if (DaemonSetWrite write = write_to_update(live, pool.revisions, *desired, live_is_proven); is_needed(write))
      return {std::move(write)};
  }
  if (!live.selects_on_pool) return {write_to_select_on_pool(live)};
  if (!pool.has_routed_nodes && !pool.has_labels_or_pods) return {{.action = Action::remove}};
  return {};
}

PoolView pool_view(const PoolFacts& pool, const NextWrite& next) {
  check((pool.driver == nullptr) == (pool.spec == nullptr), "a pool has a spec exactly if a driver wants it");
  PoolView view{.name = pool.name, .label = pool.label, .app = pool.label, .key = pool.key, .problem = next.problem};
  if (pool.live == nullptr) {
    if (pool.driver == nullptr) return view;
    const Driver& driver = pool.driver->driver;
    view.owner = driver.source->kind == nvidia_drivers ? driver.id : "";
    view.deploy_label = deploy_label(*pool.spec);
    return view;
  }
  const DriverDaemonSet& live = *pool.live;
  view.owner = live.owner;
  view.deploy_label = live.deploy_label;
  view.app = live.app;
  if (pool.driver == nullptr) view.key = live.platform.value_or(Platform{});
  view.daemon_set_uid = live.uid;
  view.selects_on_pool = live.selects_on_pool;
  view.being_orphaned = live.deleting || pool.orphaning != Orphaning::not_needed;
  view.digest_pending = next.write.changes_digest;
  view.rolled_back = pool.driver != nullptr && (next.write.rolls_back || is_rolled_back(live, *pool.driver));
  if (!next.write.changes_template && !pool.writing) view.target = target_of(live, pool.revisions);
  return view;
}

bool is_rolled_back(const DriverDaemonSet& live, const DriverInForce& driver) {
  return !driver.spec_hash.empty() && live.annotations.rolled_back == driver.spec_hash;
}

}  // namespace gpufleet::rules
