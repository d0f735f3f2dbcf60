#pragma once

// Every message and every typed interface. All messages are one-way and carry whole, latest state.

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>

#include "informers/workloads.hpp"
#include "rules/admission/upgrade_budget.hpp"
#include "rules/fleet/fleet.hpp"

namespace gpufleet::actors {

template <class... Messages>
using Accepts = caf::typed_actor<caf::reacts_to<Messages>...>;

/// Work that an actor left for itself: a timer, or the answer to a request. See Self::later.
struct Resume {
  std::function<void()> work;
};
/// Is the actor alive? `answered` is released, and so called, when the last receiver is done with it.
struct Ping {
  std::shared_ptr<void> answered;
};
/// Whether every watch is current. Otherwise no slot is granted and no deadline expires.
struct Freshness {
  bool fresh = false;
};
/// From the informers.
struct Updates {
  std::vector<rules::Update> updates;
};

/// A slot is the node's, if its assignment is still of this epoch. It answers with a report either way.
struct Grant {
  std::string driver;
  std::uint64_t epoch = 0;
};
/// Why the node got no slot.
struct Wait {
  std::string reason;
};
struct Situation;
/// The Node is gone.
struct Retire {};
using NodeActor = Accepts<Situation, Grant, Wait, Freshness, Retire, Resume>;

/// The driver's spec, standing and source object.
struct Planned {
  rules::DriverFindings plan;
};
/// From the driver's upgrade actor.
struct Progressed {
  rules::Progress progress;
};
using DriverActor = Accepts<Planned, Progressed, Resume>;

/// The driver as it is now, and the nodes that are about to report on it.
struct Roster {
  rules::DriverViewPtr driver;
  std::vector<rules::NodeEpoch> expected;
  DriverActor status;
};
/// A node's state, for one driver's budget.
struct Report {
  std::string driver;
  rules::NodeReport report;
  NodeActor sender;
};
/// A node no longer concerns this driver.
struct Departure {
  std::string driver;
  rules::NodeEpoch node;
};
/// Asks to be called once no restart in place of this driver is between its old and its new pod.
struct AwaitQuiet {
  std::function<void()> quiet;
};
/// Every RolloutPolicy lets this node start. The upgrade actor grants it a slot or answers with PermitRefused.
struct Permit {
  rules::NodeEpoch node;
};
/// Why a governed driver's queued nodes wait. Each text goes on a Node, so it should seldom change.
struct Blocked {
  std::string reason;
  std::map<std::string, std::string> by_node;  // exceptions, by UID
};
using UpgradeActor = Accepts<Roster, Report, Departure, AwaitQuiet, Permit, Blocked, Freshness, Resume>;
using UpgradeActors = std::map<std::string, UpgradeActor>;  // by driver id

/// A node, its pods and its assignment. It must answer every driver in `expected_by`.
struct Situation {
  rules::NodeFacts facts;
  std::shared_ptr<const UpgradeActors> upgraders;
  std::vector<std::string> expected_by;
};

/// What a pool's DaemonSet should be, and who must be quiet before its digest changes.
struct PoolPlanned {
  rules::DaemonSetChangePtr plan;
  UpgradeActor upgrader;  // may be null
};
using DaemonSetActor = Accepts<PoolPlanned, Resume>;

/// The objects that a pool's pods need; none if `rendered` is null. `done` gets each change of the outcome.
struct Ensure {
  std::string pool;
  std::shared_ptr<const rules::Rendered> rendered;
  std::function<void(Result<void>)> done;
};
using SupportActor = Accepts<Ensure, Updates, Freshness, Ping, Resume>;

/// The policies and every governed driver. It is sent before any of the expected nodes is told, and from then on the
/// drivers' upgrade actors pass on each Report and Departure. A driver that is not listed is no longer governed.
struct RolloutInputs {
  struct Governed {
    rules::DriverViewPtr driver;
    UpgradeActor upgrader;
    std::vector<rules::NodeEpoch> expected;
  };
  std::vector<rules::ObjectPtr> policies;
  std::vector<Governed> drivers;
};
/// The driver's own budget had no room after all.
struct PermitRefused {
  std::string driver;
  std::string uid;
};
using RolloutActor = Accepts<RolloutInputs, Report, Departure, PermitRefused, Freshness, Ping, Resume>;

/// No write of this plan's DaemonSet is under way, and the plan shows the outcome of the last.
struct PoolAtRest {
  rules::DaemonSetChangePtr plan;
};
/// The server refused the plan's write. An empty cause asks for another try.
struct PoolRefused {
  rules::DaemonSetChangePtr plan;
  std::string cause;
};
/// An NVIDIADriver's state.
struct DriverReady {
  std::string uid;
  bool ready = false;
};
/// Return the driver's DaemonSets to the last template that every node ran, while this is its revision.
struct RollBack {
  std::string driver;
  rules::SpecHash spec_hash;
};
using OwnershipActor = Accepts<Updates, Freshness, PoolAtRest, PoolRefused, DriverReady, RollBack, Ping, Resume>;

}  // namespace gpufleet::actors

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Resume)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Ping)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Freshness)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Updates)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Grant)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Wait)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Situation)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Retire)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Planned)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Progressed)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Roster)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Report)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Departure)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::AwaitQuiet)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Permit)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Blocked)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::PoolPlanned)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::Ensure)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::RolloutInputs)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::PermitRefused)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::PoolAtRest)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::PoolRefused)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::DriverReady)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(gpufleet::actors::RollBack)
