#include <fmt/format.h>

#include "cli/common/reports.hpp"
#include "rules/model/upgrade_state.hpp"

namespace gpufleet::cli {
namespace {

Tone tone_of_phase(const std::string& phase) {
  if (phase == "Complete") return Tone::good;
  if (phase == "Progressing" || phase == "Inactive") return Tone::plain;
  return phase == "Waiting" || phase == "Pending" ? Tone::warning : Tone::bad;
}

std::string driver_title(const Json& driver) {
  const std::string version = text_at(driver, {"version"});
  return fmt::format("{}/{}{}{}", text_at(driver, {"kind"}), text_at(driver, {"name"}), version.empty() ? "" : " ",
                     version);
}

std::string phase_text(const Json& driver) {
  const std::string message = text_at(driver, {"message"});
  return text_at(driver, {"phase"}) + (message.empty() ? "" : ": " + message);
}

/// In the order that a node passes them.
std::string states_text(const Json& driver) {
  std::vector<std::string> parts;
  for (const std::string_view state : rules::upgrade_state_names) {
    if (const auto count = number_at(driver, {"states", state}); count > 0)
      parts.push_back(fmt::format("{} {}", count, state));
  }
  const auto left_out = number_at(driver, {"nodes", "total"}) - number_at(driver, {"nodes", "expected"});
  return fmt::format(
      "{}{}", fmt::join(parts, ", "),
      left_out > 0 ? fmt::format("{}({} skipped or turned off)", parts.empty() ? "" : " ", left_out) : "");
}

std::vector<std::string> policy_texts(const Json& driver) {
  std::vector<std::string> texts;
  for (const Json& policy : at(driver, {"policies"})) {
    std::string text = text_at(policy, {"name"});
    if (number_at(policy, {"stage"}) > 0 && number_at(policy, {"stages"}) > 1) {
      text += fmt::format(", stage {} of {}", number_at(policy, {"stage"}), number_at(policy, {"stages"}));
    }
    texts.push_back(flag_at(policy, {"paused"}) ? text + ", paused" : text);
  }
  return texts;
}

std::string block_text(const Json& block) {
  const std::int64_t nodes = number_at(block, {"nodes"});
  const std::string message = text_at(block, {"message"});
  if (const std::string first = text_at(block, {"firstNode"}); !first.empty()) {
    return fmt::format("{}{}: {}", first, nodes > 1 ? fmt::format(" and {} more", nodes - 1) : "", message);
  }
  return fmt::format("{}{}: {}", text_at(block, {"reason"}), nodes > 0 ? ", " + counted(nodes, "node") : "", message);
}

std::string finish_text(const Json& driver, WallTime now) {
  using namespace std::chrono_literals;
  const auto finish = parse_time(text_at(driver, {"estimatedFinish"}));
  if (!finish) return "";
  if (*finish < now + 1min) return "in under a minute";
  return fmt::format("in about {}, at {}", format_duration(std::chrono::round<std::chrono::minutes>(*finish - now)),
                     format_time(std::chrono::round<std::chrono::minutes>(*finish)));
}

void add_flights(Page& page, const Json& driver) {
  std::vector<std::string> failed;
  std::vector<std::string> flying;
  for (const Json& node : at(driver, {"inFlight"})) {
    const std::string state = text_at(node, {"state"});
    const std::string reason = text_at(node, {"reason"});
    (state == "upgrade-failed" ? failed : flying)
        .push_back(fmt::format("{}: {}", text_at(node, {"name"}), reason.empty() ? state : reason));
  }
  const auto unlisted = number_at(driver, {"nodes", "inFlight"}) - std::ssize(failed) - std::ssize(flying);
  if (unlisted > 0) (flying.empty() ? failed : flying).push_back(fmt::format("and {} more in flight", unlisted));
  page.fields("Failed", failed, Tone::bad);
  page.fields("In flight", flying);
}

void add_driver(Page& page, const Json& driver, WallTime now) {
  const Tone tone = tone_of_phase(text_at(driver, {"phase"}));
  page.gap();
  page.line(driver_title(driver), Tone::strong);
  page.field("Phase", phase_text(driver), tone);
  if (!driver.contains("nodes")) return;
  if (number_at(driver, {"nodes", "total"}) == 0) return page.field("Nodes", "none");
  page.progress("Nodes", number_at(driver, {"nodes", "upToDate"}), number_at(driver, {"nodes", "expected"}), tone);
  page.field("States", states_text(driver));
  const Json& budget = at(driver, {"budget"});
  page.field("Budget", fmt::format("{} of {} in use, {} of {} unavailable", number_at(budget, {"slotsUsed"}),
                                   counted(number_at(budget, {"slotsAllowed"}), "slot"),
                                   number_at(budget, {"unavailable"}), number_at(budget, {"unavailableAllowed"})));
  page.fields("Policy", policy_texts(driver));
  page.field("Finish", finish_text(driver, now));
  std::vector<std::string> blocks;
  for (const Json& block : at(driver, {"blockedBy"})) blocks.push_back(block_text(block));
  page.fields("Blocked", blocks, Tone::warning);
  add_flights(page, driver);
}

/// A ClusterPolicy that only chooses NVIDIADriver mode is not worth a paragraph.
std::vector<Json> drivers_to_show(const Json& status) {
  const Json& all = at(status, {"drivers"});
  std::vector<Json> shown;
  std::copy_if(all.begin(), all.end(), std::back_inserter(shown), [&](const Json& driver) {
    return all.size() == 1 || at(driver, {"kind"}) != "ClusterPolicy" || at(driver, {"phase"}) != "Inactive";
  });
  // A short window shows only the first.
  std::stable_partition(shown.begin(), shown.end(), [](const Json& driver) {
    return at(driver, {"phase"}) != "Complete" && at(driver, {"phase"}) != "Inactive";
  });
  return shown;
}

}  // namespace

Page status_page(const Json& status, const Terminal& terminal, WallTime now) {
  Page page(terminal);
  const std::int64_t unowned = number_at(status, {"unownedNodes"});
  page.line(fmt::format("{}{}, namespace {}", counted(number_at(status, {"gpuNodes"}), "GPU node"),
                        unowned > 0 ? fmt::format(" ({} with no owner)", unowned) : "",
                        text_at(status, {"namespace"})));
  if (const std::string conflict = text_at(status, {"conflict"}); !conflict.empty()) {
    page.line("Conflict: " + conflict, Tone::bad);
  }
  for (const Json& warning : at(status, {"warnings"})) page.line("Warning: " + text_at(warning, {}), Tone::warning);
  if (at(status, {"drivers"}).empty()) page.line("There is no NVIDIADriver or ClusterPolicy.", Tone::warning);
  for (const Json& driver : drivers_to_show(status)) add_driver(page, driver, now);
  return page;
}

std::vector<std::string> status_lines(const Json& status) {
  std::vector<std::string> lines;
  for (const Json& driver : drivers_to_show(status)) {
    std::string line = fmt::format("{} {}", driver_title(driver), phase_text(driver));
    if (const Json& nodes = at(driver, {"nodes"}); nodes.is_object()) {
      line += fmt::format("; {}/{} up to date, {} in flight, {} failed", number_at(nodes, {"upToDate"}),
                          number_at(nodes, {"expected"}), number_at(nodes, {"inFlight"}), number_at(nodes, {"failed"}));
    }
    // A full budget is how a healthy rollout looks.
    for (const Json& block : at(driver, {"blockedBy"})) {
      if (at(block, {"reason"}) != "Budget" || at(driver, {"phase"}) != "Progressing") line += "; " + block_text(block);
    }
    Page plain{Terminal{}};
    plain.line(line);
    lines.push_back(plain.lines().front());
  }
  return lines;
}

}  // namespace gpufleet::cli
