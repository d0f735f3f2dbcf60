#pragma once

#include "rules/live_set.hpp"
#include "rules/render/render.hpp"

namespace gpufleet::rules {

/// The one write that a pool's DaemonSet needs next.
struct PoolWrite {
  enum class Action { none, create, patch, select_on_pool, orphan, remove };
  Action action = Action::none;
  Json body;  // the object to create, or a JSON patch guarded by UID and generation
  bool changes_template = false;
  bool changes_digest = false;
  bool rolls_back = false;
  bool operator==(const PoolWrite&) const = default;
};

/// What the write did, for the log. Empty for bookkeeping.
std::string_view describe(const PoolWrite& write);

/// What a driver wants of a pool.
struct PoolWish {
  std::shared_ptr<const Rendered> rendered;
  std::string identity;  // of the rendered template
  std::string driver_uid;
  std::string revision;
  bool roll_back = false;
};

PoolWrite plan_creation(const PoolWish& wish);
/// What must hold before anything else in a DaemonSet is changed.
PoolWrite plan_safeguards(const LiveSet& live);
/// Brings the template and its annotations in line. `every_node_runs_it` is asked about the live template.
PoolWrite plan_update(const LiveSet& live, const Revisions& revisions, const PoolWish& wish,
                      const std::function<bool()>& every_node_runs_it);
PoolWrite plan_selector(const LiveSet& live);

struct PoolPlan {
  std::string name;
  std::string driver;                        // the id of the driver that wants it; may be empty
  ObjectPtr live;                            // null if it does not exist
  std::shared_ptr<const Rendered> rendered;  // null if no node is routed to it, or it cannot be rendered
  PoolWrite write;
  bool nodes_labelled = false;  // every node that is about to get the pool's labels has them
  bool operator==(const PoolPlan&) const = default;
};
using PoolPlanPtr = std::shared_ptr<const PoolPlan>;

/// How long `nodes_labelled` must have been as it is before the write is sent. Unset: until it changes.
std::optional<Duration> wait_after_labelling(const PoolPlan& plan);

}  // namespace gpufleet::rules
