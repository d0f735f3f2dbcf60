#include "reports/status/status.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "reports/status/operands_status.hpp"

namespace gpufleet::reports {

using namespace rules;

namespace {

std::string driver_title(const DriverReport& driver) {
  const bool has_version = driver.rollout && !driver.rollout->version.empty();
  return fmt::format("{}/{}{}", driver.kind.kind, driver.name, has_version ? " " + driver.rollout->version : "");
}

/// In the order that a node passes them.
std::string states_text(const NodeCounts& counts) {
  std::vector<std::string> parts;
  for (std::size_t index = 1; index < upgrade_state_names.size(); ++index) {
    if (counts.by_state[index] > 0) {
      parts.push_back(fmt::format("{} {}", counts.by_state[index], upgrade_state_names[index]));
    }
  }
  std::string text = fmt::format("{}", fmt::join(parts, ", "));
  if (const std::int64_t left_out = counts.total - counts.expected; left_out > 0) {
    text += fmt::format("{}({} skipped or turned off)", parts.empty() ? "" : " ", left_out);
  }
  return text;
}

std::vector<std::string> policy_texts(const std::vector<PolicyStage>& policies) {
  std::vector<std::string> texts;
  for (const PolicyStage& policy : policies) {
    std::string text = policy.name;
    if (policy.stage > 0 && policy.stages > 1) text += fmt::format(", stage {} of {}", policy.stage, policy.stages);
    texts.push_back(policy.paused ? text + ", paused" : text);
  }
  return texts;
}

std::vector<std::string> block_texts(const DriverRollout& details, bool with_full_budgets) {
  std::vector<std::string> texts;
  for (const SlotBlock& block : details.slot_blocks) {
    if (block.reason == rules::rollout::BlockReason::budget && !with_full_budgets) continue;
    const std::string nodes = block.nodes > 0 ? ", " + counted(block.nodes, "node") : "";
    texts.push_back(fmt::format("{}{}: {}", name_of(block.reason), nodes, block.message));
  }
  for (const NodeBlock& block : details.node_blocks) {
    const std::string others = block.nodes > 1 ? fmt::format(" and {} more", block.nodes - 1) : "";
    texts.push_back(fmt::format("{}{}: {}", block.first_node, others, block.message));
  }
  return texts;
}

std::string finish_text(WallTime finish, WallTime now) {
  using std::chrono::minutes;
  // The estimate moves only when a node finishes, so a pause or a slow node can outlast it.
  if (finish < now - minutes(1)) return "later than estimated";
  if (finish < now + minutes(1)) return "in under a minute";
  return fmt::format("in about {}, at {}", format_duration(std::chrono::round<minutes>(finish - now)),
                     format_time(std::chrono::round<minutes>(finish)));
}

void write_nodes_in_flight(TextReport& out, const DriverRollout& details) {
  std::vector<std::string> failed;
  std::vector<std::string> others;
  for (const NodeInFlight& node : details.in_flight) {
    const std::string_view reason = node.reason.empty() ? name_of(node.state) : node.reason;
    (node.state == UpgradeState::failed ? failed : others).push_back(fmt::format("{}: {}", node.name, reason));
  }
  const auto unlisted = details.counts.slots_used - std::ssize(details.in_flight);
  if (unlisted > 0) (others.empty() ? failed : others).push_back(fmt::format("and {} more in flight", unlisted));
  out.fields("Failed", failed, Severity::bad);
  out.fields("In flight", others);
}

void write_driver(TextReport& out, const DriverReport& driver, WallTime now) {
  const Severity severity = severity_of(driver.phase);
  out.gap();
  out.line(driver_title(driver), Severity::strong);
  out.field("Phase", phase_text(driver.phase, driver.message), severity);
  if (!driver.rollout) return;
  const DriverRollout& details = *driver.rollout;
  const NodeCounts& counts = details.counts;
  if (counts.total == 0) return out.field("Nodes", "none");
  out.progress("Nodes", counts.settled, counts.expected, severity);
  out.field("States", states_text(counts));
  out.field("Budget",
            fmt::format("{} of {} in use, {} of {} unavailable", counts.slots_used,
                        counted(details.slots_allowed, "slot"), counts.unavailable, details.unavailable_allowed));
  out.fields("Policy", policy_texts(details.policies));
  if (details.estimated_finish) out.field("Finish", finish_text(*details.estimated_finish, now));
  for (const PolicyStage& policy : details.policies) {
    if (const auto& deadline = policy.deadline)
      out.field("Deadline", deadline->text(), deadline->risk.empty() ? Severity::plain : Severity::bad);
  }
  out.fields("Blocked", block_texts(details, true), Severity::warning);
  write_nodes_in_flight(out, details);
}

std::vector<DriverReport> drivers_to_show(const StatusReport& status) {
  std::vector<DriverReport> drivers = status.drivers;
  // A ClusterPolicy that only chooses NVIDIADriver mode is not worth a paragraph.
  if (drivers.size() > 1) {
    std::erase_if(drivers, [](const DriverReport& driver) {
      return driver.kind == cluster_policies && driver.phase == DriverPhase::inactive;
    });
  }
  // A short window shows only the first, so those that need attention go there.
  std::stable_partition(drivers.begin(), drivers.end(),
                        [](const DriverReport& driver) { return ending_of(driver.phase) != Ending::complete; });
  return drivers;
}

}  // namespace

Severity severity_of(DriverPhase phase) {
  if (ending_of(phase) == Ending::stopped) return Severity::bad;
  if (phase == DriverPhase::waiting || phase == DriverPhase::pending) return Severity::warning;
  return phase == DriverPhase::complete ? Severity::good : Severity::plain;
}

std::string phase_text(DriverPhase phase, const std::string& message) {
  return fmt::format("{}{}", name_of(phase), message.empty() ? "" : ": " + message);
}

TextReport text_of(const StatusReport& status, const Terminal& terminal, WallTime now) {
  TextReport out(terminal);
  const std::string unowned = status.unowned_nodes > 0 ? fmt::format(" ({} with no owner)", status.unowned_nodes) : "";
  out.line(
      fmt::format("{}{}, namespace {}", counted(status.gpu_nodes, "GPU node"), unowned, status.operator_namespace));
  if (!status.conflict.empty()) out.line("Conflict: " + status.conflict, Severity::bad);
  for (const std::string& warning : status.warnings) out.line("Warning: " + warning, Severity::warning);
  if (status.leader.state == Leader::State::no_lease && ending_of(status.phase) != Ending::complete)
    out.line("Note: " + status.leader.message, Severity::warning);
  const OperandsReport operands = status.operands.value_or(OperandsReport{});
  if (!operands.ignored_sections.empty()) {
    out.line(fmt::format("Note: these sections are on, but ignored until gpufleet runs with --operands=manage: {}",
                         fmt::join(operands.ignored_sections, ", ")),
             Severity::warning);
  }
  if (status.drivers.empty() && !operands.source)
    out.line("There is no NVIDIADriver or ClusterPolicy.", Severity::warning);
  for (const DriverReport& driver : drivers_to_show(status)) write_driver(out, driver, now);
  if (operands.managed) write_operands(out, operands);
  return out;
}

std::vector<std::string> status_lines(const StatusReport& status) {
  TextReport out{Terminal{}};
  if (status.leader.state == Leader::State::none) out.line("Warning: " + status.leader.message);
  for (const DriverReport& driver : drivers_to_show(status)) {
    std::string line = fmt::format("{} {}", driver_title(driver), phase_text(driver.phase, driver.message));
    if (driver.rollout) {
      const NodeCounts& counts = driver.rollout->counts;
      line += fmt::format("; {}/{} up to date, {} in flight, {} failed", counts.settled, counts.expected,
                          counts.slots_used, counts.in(UpgradeState::failed));
      // A full budget is how a healthy rollout looks.
      for (const std::string& block : block_texts(*driver.rollout, driver.phase != DriverPhase::progressing)) {
        line += "; " + block;
      }
      for (const PolicyStage& policy : driver.rollout->policies) {
        if (policy.deadline && !policy.deadline->risk.empty()) line += "; " + policy.deadline->text();
      }
    }
    out.line(line);
  }
  if (status.operands && status.operands->managed) out.line(operands_line(*status.operands));
  return out.lines();
}

}  // namespace gpufleet::reports
