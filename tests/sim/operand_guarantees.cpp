#include "tests/sim/operand_guarantees.hpp"

#include <algorithm>

#include "tests/sim/views.hpp"

namespace gpufleet::sim {

OperandGuarantees::OperandGuarantees(Run& run, Store& store, const ApiServer& server, const Intents& intents,
                                     const MigManagers& managers)
    : run_(run), store_(store), intents_(intents), managers_(managers) {
  if (!run.manages_operands) return;
  store.observers.emplace_back([this, &server](const Version& change) {
    // A policy may take a GPU fault for a failure of the driver.
    if (change.table == &store_.nodes) a_driver_has_failed_ |= reports_fault(change);
    const Caller* caller = server.caller();
    if (caller == nullptr || change.born == change.number) return;
    if (change.table == &store_.nodes) on_node(change, *caller);
    if (change.table == &store_.daemon_sets && !change.gone) on_daemon_set(change, *caller);
    const bool is_deletion = (change.deleting || change.gone) && !change.previous->deleting;
    if (change.table == &store_.pods && is_deletion) on_deletion(*change.previous, *caller);
  });
}

void OperandGuarantees::on_node(const Version& node, const Caller& caller) {
  const Version& before = *node.previous;
  if (in_flight(node) && !in_flight(before)) {
    slots_[node.uid] = {.horizon = caller.horizon.version, .for_driver = !is_for_operands_only(node)};
    if (is_for_operands_only(node)) run_.count("work: admissions for operands only");
    if (is_for_operands_only(node) && node.label(pool_label).empty()) run_.count("work: admissions with no driver");
  }
  Slot& slot = slots_[node.uid];
  if (node.label(state_label) != before.label(state_label)) slot.state_entered = node.number;
  if (has_failed(node) && !has_failed(before)) {
    a_driver_has_failed_ |= !is_for_operands_only(node);
    if (is_for_operands_only(node)) run_.count("work: nodes that fail on an operand or a layout");
  }
  const bool is_default = before.label(layout_label).empty() && before.label(layout_request_label).empty();
  if (node.label(layout_label) != before.label(layout_label) && !node.label(layout_label).empty() && !is_default) {
    run_.count("work: MIG layouts set");
    slot.set_layout = true;
    if (!in_flight(node) || !before.cordoned) run_.violate("no layout changes without a slot", node.name);
    check_cleared(node, "no layout changes under a GPU workload");
  }
  if (in_flight(before) && !in_flight(node)) check_release(node, caller);
}

/// The controller looks at a node's pods after it has entered its state, so only a younger workload may escape it.
void OperandGuarantees::check_cleared(const Version& node, std::string_view what) {
  const Slot& slot = slots_[node.uid];
  for (const Version* workload : gpu_workloads_on(store_, node.name)) {
    if (workload->born < slot.state_entered) run_.violate(what, fmt::format("{} on {}", workload->name, node.name));
  }
}

void OperandGuarantees::on_deletion(const Version& pod, const Caller& caller) {
  const Version* node = store_.nodes.find(pod.node);
  if (node == nullptr || pod.namespace_name != operator_namespace || pod.born < node->born) return;
  Slot& slot = slots_[node->uid];
  const std::string detail = fmt::format("{} from {}", pod.name, node->name);
  if (is_driver_pod(pod)) {
    const auto is_by_hand = [](const Intent& intent) {
      return !intent.legacy.auto_upgrade && std::none_of(intent.drivers.begin(), intent.drivers.end(),
                                                         [](const auto& entry) { return entry.second.auto_upgrade; });
    };
    if (pod.ready && !slot.for_driver && Evidence(store_, intents_, {slot.horizon}).always(is_by_hand))
      run_.violate("nothing starts without autoUpgrade", detail);
    return;
  }
  if (!pod.running && pod.label("app") != validator_name) return run_.count("work: unstarted operand pods deleted");
  if (!in_flight(*node)) return run_.violate("no operand is taken off a node without a slot", detail);
  if (pod.label("app") == validator_name) return;
  run_.count(slot.for_driver ? "work: operand pods deleted in a driver's slot" : "work: operand pods deleted");
  check_cleared(*node, "no operand restarts under a GPU workload");
  const Evidence known(store_, intents_, caller.horizon);
  const Version* set = store_.daemon_sets.with_uid(pod.owner_uid);
  const auto keeps_it_off = [&](const Version& seen) {
    return known.always(*set, [&](const Version& wanted) { return !may_enter_when_admitted(wanted, seen); });
  };
  if (set != nullptr && known.always(*node, keeps_it_off))
    run_.violate("no operand is removed where the wanted one cannot start", detail);
  slot.replaced.insert(pod.label("app"));
}

void OperandGuarantees::on_daemon_set(const Version& set, const Caller& caller) {
  const Version& before = *set.previous;
  const Versions& sets = store_.daemon_sets.log;
  const auto asks_for_it = [](const Version* any) { return !any->annotation("gpufleet.io/rollback").empty(); };
  if (!set.annotation("gpufleet.io/rolled-back").empty() && !a_driver_has_failed_ &&
      std::none_of(sets.begin(), sets.end(), asks_for_it))
    run_.violate("no failure of an operand rolls a driver back", set.name);
  const std::string operand(set.label("gpufleet.io/operand"));
  if (operand.empty() || set.annotation(template_generation) == before.annotation(template_generation)) return;
  const bool is_rolled =
      Evidence(store_, intents_, caller.horizon).always([&](const Intent& intent) { return intent.rolls(operand); });
  if (is_rolled && view_at(set.spec(), {"updateStrategy", "type"}) != "OnDelete")
    run_.violate("no operand is taken off a node without a slot", fmt::format("{} rolls by itself", set.name));
}

void OperandGuarantees::check_release(const Version& node, const Caller& caller) {
  const Slot& slot = slots_[node.uid];
  const bool is_asked_for = node.label(layout_request_label) == node.label(layout_label);
  if (slot.set_layout && is_asked_for && !node.label("nvidia.com/gpu.deploy.mig-manager").empty() &&
      managers_.last_success_on(node) != node.label(layout_label)) {
    run_.violate("no node is released before its layout has succeeded", node.name);
  }
  if (!slot.replaced.contains(toolkit_name) || node.label("nvidia.com/gpu.deploy.container-toolkit").empty()) return;
  const Evidence known(store_, intents_, {slot.horizon});
  if (!known.always([](const Intent& intent) { return intent.rolls("toolkit"); })) return;
  // A validator that a taint would keep from coming back is left as it is.
  if (known.ever(node, [](const Version& seen) { return !taints_of(seen).empty(); })) return;
  const auto worked_there = [&](const auto& entry) {
    const Version& pod = *entry.second;
    return pod.node == node.name && pod.label("app") == toolkit_name && pod.born > slot.horizon &&
           Evidence(store_, intents_, {std::min(pod.born, caller.horizon.version)}).ever(pod, is_working_toolkit);
  };
  if (std::none_of(store_.pods.latest.begin(), store_.pods.latest.end(), worked_there))
    run_.violate("no node is released with a toolkit that does not work", node.name);
}

std::string OperandGuarantees::unconverged(const Version& node) const {
  const Intent& intent = intents_.back();
  // Nothing starts on a node whose driver is broken and is no longer served.
  if (!run_.manages_operands || !has_working_driver(run_, store_, node)) return {};
  const Version* toolkit = ready_pod_on(store_, node.name, toolkit_name);
  if (toolkit == nullptr || !image_of(*toolkit).ends_with(":" + intent.operands.value().toolkit) ||
      toolkit->label("cosmetic") != std::to_string(intent.legacy.cosmetic)) {
    return "lacks the wanted toolkit";
  }
  for (const Version* pod : store_.pods.live) {
    const Version* set = pod->node == node.name ? store_.daemon_sets.with_uid(pod->owner_uid) : nullptr;
    if (set == nullptr || set->label("gpufleet.io/operand").empty()) continue;
    const Json& wanted = at(set->spec(), {"template", "spec", "containers"}).at(0);
    if (image_of(*pod) != view_at(wanted, {"image"})) return fmt::format("still runs {}", pod->name);
  }
  if (node.label(state_label) == "upgrade-required") return "is still queued";
  const auto asked = node.label(layout_request_label);
  if (asked.empty() || node.label(mig_capable_label).empty() || managers_.last_success_on(node) == asked) return {};
  return fmt::format("lacks the layout {}", asked);
}

}  // namespace gpufleet::sim
