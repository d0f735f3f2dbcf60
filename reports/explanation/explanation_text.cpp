#include <fmt/format.h>

#include "cli/common/reports.hpp"

namespace gpufleet::cli {
namespace {

std::string owner_text(const Json& node) {
  const auto named = [&](std::string_view key) {
    const std::string owner = text_at(node, {key});
    return owner.empty() ? "none" : owner;
  };
  if (named("owner") == named("wantedOwner")) return named("owner");
  return fmt::format("{}, to become {}", named("owner"), named("wantedOwner"));
}

std::string image_and_digest(const Json& driver) {
  const std::string digest = text_at(driver, {"digest"});
  return text_at(driver, {"image"}) + (digest.empty() ? "" : ", digest " + digest);
}

std::vector<std::string> running_texts(const Json& running) {
  if (running.is_null()) return {"no driver pod"};
  std::string pod =
      fmt::format("pod {}, {}", text_at(running, {"pod"}), flag_at(running, {"ready"}) ? "ready" : "not ready");
  if (const std::string trouble = text_at(running, {"trouble"}); !trouble.empty()) pod += ", " + trouble;
  if (const auto restarts = number_at(running, {"restarts"}); restarts > 0) pod += ", " + counted(restarts, "restart");
  if (text_at(running, {"daemonSet"}).empty()) pod += ", with no DaemonSet";
  return {image_and_digest(running), pod};
}

std::vector<std::string> wanted_texts(const Json& node) {
  const Json& wanted = at(node, {"wanted"});
  if (wanted.is_null()) return {at(node, {"action"}) == "remove" ? "no driver" : "nothing is asked of it"};
  const std::string set = "DaemonSet " + text_at(wanted, {"daemonSet"});
  if (text_at(wanted, {"image"}).empty()) return {set + ", which is yet to take its template"};
  return {image_and_digest(wanted), set};
}

std::string need_text(const Json& node) {
  const std::string action = text_at(node, {"action"});
  if (action == "none") return flag_at(node, {"upToDate"}) ? "nothing: it is up to date" : "";
  if (action == "install") return "a driver pod";
  const char* need = action == "upgrade"  ? "a full upgrade"
                     : action == "remove" ? "its driver removed"
                                          : "a restart in place";
  return fmt::format("{}: {}", need, text_at(node, {"cause"}));
}

std::string state_text(const Json& node, WallTime now) {
  std::string text = text_at(node, {"state"});
  if (text.empty()) text = "no upgrade state";
  if (const auto since = parse_time(text_at(node, {"since"})); since && *since + std::chrono::seconds(1) <= now) {
    text += " for " + format_duration(std::chrono::floor<std::chrono::seconds>(now - *since));
  }
  if (flag_at(node, {"cordoned"})) {
    text += flag_at(node, {"cordonedForUpgrade"}) ? ", cordoned for the upgrade" : ", cordoned by someone else";
  }
  return flag_at(node, {"ready"}) ? text : text + ", NotReady";
}

std::string queue_text(const Json& queue) {
  if (queue.is_null()) return "";
  const std::string all = counted(number_at(queue, {"length"}), "waiting node");
  return queue.contains("position") ? fmt::format("number {} of {}", number_at(queue, {"position"}), all) : all;
}

}  // namespace

Page explanation_page(const Json& node, const Terminal& terminal, WallTime now) {
  Page page(terminal);
  page.line("Node " + text_at(node, {"name"}), Tone::strong);
  page.field("Owner", owner_text(node));
  page.field("Because", text_at(node, {"ownerReason"}));
  if (!node.contains("state")) return page;
  const bool failed = at(node, {"state"}) == "upgrade-failed";
  page.fields("Runs", running_texts(at(node, {"running"})));
  page.fields("Should run", wanted_texts(node));
  page.field("Needs", need_text(node), flag_at(node, {"upToDate"}) ? Tone::good : Tone::plain);
  page.field("State", state_text(node, now), failed ? Tone::bad : Tone::plain);
  page.field("Excluded", text_at(node, {"excluded"}), Tone::warning);
  page.field(failed ? "Failure" : "Reason", text_at(node, {"waitingFor"}), failed ? Tone::bad : Tone::warning);
  page.field("Queue", queue_text(at(node, {"queue"})));
  page.field("Next", text_at(node, {"advice"}));
  return page;
}

}  // namespace gpufleet::cli
