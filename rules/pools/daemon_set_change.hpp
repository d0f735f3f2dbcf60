#pragma once

#include "rules/driver/render/render.hpp"
#include "rules/pools/driver_daemon_set.hpp"

namespace gpufleet::rules {

/// The one write that a pool's DaemonSet needs next.
struct DaemonSetWrite {
  enum class Action { none, create, patch, select_on_pool, orphan, remove };
  Action action = Action::none;
  Json body;  // the object to create, or a JSON patch guarded by UID and generation
  bool changes_template = false;
  bool changes_digest = false;
  bool rolls_back = false;
  bool operator==(const DaemonSetWrite&) const = default;
};

/// What the write did, for the log. Empty for bookkeeping.
std::string_view describe(const DaemonSetWrite& write);

/// What a driver wants of a pool.
struct DesiredDaemonSet {
  std::shared_ptr<const Rendered> rendered;
  TemplateHash hash;  // of the rendered template
  std::string driver_uid;
  SpecHash spec_hash;
  bool roll_back = false;
};

DaemonSetWrite plan_creation(const DesiredDaemonSet& wish);
/// What must hold before anything else in a DaemonSet is changed.
DaemonSetWrite plan_safeguards(const DriverDaemonSet& live);
/// Brings the template and its annotations in line. `every_node_runs_it` is asked about the live template.
DaemonSetWrite plan_update(const DriverDaemonSet& live, const Revisions& revisions, const DesiredDaemonSet& wish,
                           const std::function<bool()>& every_node_runs_it);
DaemonSetWrite plan_selector(const DriverDaemonSet& live);

struct DaemonSetChange {
  std::string name;
  std::string driver;                        // the id of the driver that wants it; may be empty
  ObjectPtr live;                            // null if it does not exist
  std::shared_ptr<const Rendered> rendered;  // null if no node is routed to it, or it cannot be rendered
  DaemonSetWrite write;
  bool nodes_labelled = false;  // every node that is about to get the pool's labels has them
  bool operator==(const DaemonSetChange&) const = default;
};
using DaemonSetChangePtr = std::shared_ptr<const DaemonSetChange>;

/// How long `nodes_labelled` must have been as it is before the write is sent. Unset: until it changes.
std::optional<Duration> wait_after_labelling(const DaemonSetChange& plan);

}  // namespace gpufleet::rules
