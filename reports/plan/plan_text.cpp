#include <fmt/format.h>

#include <limits>

#include "cli/common/reports.hpp"

namespace gpufleet::cli {
namespace {

constexpr std::size_t longest_value = 120;

class PlanWriter {
 public:
  PlanWriter(const Json& plan, const Terminal& terminal, bool everything)
      : plan_(plan), page_(terminal), limit_(everything ? std::numeric_limits<std::size_t>::max() : 5) {}

  Page write() {
    for (const Json& object : at(plan_, {"objects"})) add_object(object);
    add_faults();
    add_groups("Change of owner", Tone::strong, [](const Json& node) {
      if (node["fromOwner"] == node["toOwner"]) return std::string();
      return fmt::format("{} -> {}", or_none(node, "fromOwner"), or_none(node, "toOwner"));
    });
    add_action("Full upgrade", "upgrade");
    add_action("Restart in place, with no eviction", "restartInPlace");
    add_action("First driver", "install");
    add_action("Driver removed", "remove");
    add_groups("Held back", Tone::warning, [](const Json& node) { return text_at(node, {"heldBy"}); });
    add_groups("Would fail", Tone::bad, [](const Json& node) { return text_at(node, {"failure"}); });
    add_pods("Waited for", "waitsFor");
    add_pods("Evicted", "evicts");
    add_budgets();
    add_batches();
    page_.gap();
    for (const Json& note : at(plan_, {"notes"})) page_.line("Note: " + text_at(note, {}), Tone::warning);
    add_summary();
    return std::move(page_);
  }

 private:
  static std::string or_none(const Json& node, std::string_view key) {
    const std::string text = text_at(node, {key});
    return text.empty() ? "none" : text;
  }

  /// The tag alone, unless more than that differs.
  static std::string image_change(const Json& node) {
    const std::string from = text_at(node, {"fromImage"});
    const std::string to = text_at(node, {"toImage"});
    if (from == to || from.empty() || to.empty()) return from.empty() ? to : from;
    const std::size_t tag = from.rfind(':') + 1;
    const std::size_t start = from.compare(0, tag, to, 0, tag) == 0 ? tag : 0;
    return fmt::format("{} -> {}", from.substr(start), to.substr(start));
  }

  std::string value_text(const Json& value) const {
    std::string text = value.is_null() ? "(unset)" : to_text(value);
    if (text.size() <= longest_value || limit_ > longest_value) return text;
    std::size_t end = longest_value;
    while ((static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80U) --end;
    return text.substr(0, end) + "...";
  }

  void add_object(const Json& object) {
    const std::string action = text_at(object, {"action"});
    page_.line(fmt::format("{}/{} {}", text_at(object, {"kind"}), text_at(object, {"name"}),
                           action == "none" ? "is unchanged" : "would be " + action + "d"),
               Tone::strong);
    for (const Json& field : at(object, {"fields"})) {
      const std::string effect = text_at(field, {"effect"});
      const char* remark = effect == "digest"     ? " (changes the digest)"
                           : effect == "template" ? " (changes the pod only)"
                                                  : "";
      page_.line(fmt::format("{}: {} -> {}{}", text_at(field, {"path"}), value_text(field["from"]),
                             value_text(field["to"]), remark),
                 effect == "digest" ? Tone::warning : Tone::plain, 2);
    }
  }

  void heading(const std::string& text, Tone tone = Tone::strong) {
    page_.gap();
    page_.line(text, tone);
  }

  void add_list(const std::vector<std::string>& items) {
    const std::size_t shown = items.size() / 2 > limit_ ? 2 * limit_ : items.size();
    for (std::size_t index = 0; index < shown; ++index) page_.line(items[index], Tone::plain, 2);
    if (shown < items.size())
      page_.line(fmt::format("and {} more (--all lists them)", items.size() - shown), Tone::plain, 2);
  }

  void add_grouped(const std::map<std::string, Json>& groups) {
    std::vector<std::string> items;
    items.reserve(groups.size());
    for (const auto& [text, names] : groups) items.push_back(fmt::format("{}: {}", text, first_few(names, limit_)));
    add_list(items);
  }

  void add_faults() {
    if (const Json& conflict = at(plan_, {"conflict"}); !conflict.is_null()) {
      heading("Conflict: " + text_at(conflict, {"message"}), Tone::bad);
      std::map<std::string, Json> groups;
      for (const Json& node : at(conflict, {"nodes"})) {
        groups["claimed by " + first_few(node["drivers"], limit_)].push_back(node["name"]);
      }
      add_grouped(groups);
    }
    for (const Json& problem : at(plan_, {"problems"})) {
      heading(fmt::format("Problem: {}: {}", text_at(problem, {"object"}), text_at(problem, {"message"})), Tone::bad);
    }
  }

  /// Nodes for which `text_of` is empty are left out.
  void add_groups(std::string_view title, Tone tone, const std::function<std::string(const Json&)>& text_of) {
    std::map<std::string, Json> groups;
    std::int64_t count = 0;
    for (const Json& node : at(plan_, {"nodes"})) {
      const std::string text = text_of(node);
      if (text.empty()) continue;
      groups[text].push_back(node["name"]);
      ++count;
    }
    if (count == 0) return;
    heading(fmt::format("{}: {}", title, counted(count, "node")), tone);
    add_grouped(groups);
  }

  void add_action(std::string_view title, std::string_view action) {
    add_groups(title, Tone::strong, [&](const Json& node) {
      if (text_at(node, {"action"}) != action) return std::string();
      std::string text = image_change(node);
      if (const std::string cause = text_at(node, {"cause"}); !cause.empty()) text += ", as " + cause;
      if (flag_at(node, {"inFlight"})) return text + " (in flight now)";
      return flag_at(node, {"alreadyPending"}) ? text + " (pending already)" : text;
    });
  }

  void add_pods(std::string_view title, std::string_view key) {
    std::vector<std::string> items;
    for (const Json& node : at(plan_, {"nodes"})) {
      for (const Json& pod : at(node, {key})) items.push_back(text_at(pod, {}) + " on " + text_at(node, {"name"}));
    }
    if (items.empty()) return;
    heading(fmt::format("{}: {}", title, counted(std::ssize(items), "pod")));
    add_list(items);
  }

  void add_budgets() {
    std::vector<std::string> items;
    for (const Json& budget : at(plan_, {"disruptionBudgets"})) {
      std::string effect = fmt::format("allows {} at a time, so it would slow",
                                       counted(number_at(budget, {"disruptionsAllowed"}), "disruption"));
      if (flag_at(budget, {"blocks"})) effect = "allows no disruption, so it would block";
      if (flag_at(budget, {"overlaps"})) effect = "shares pods with another budget, so it would block";
      items.push_back(fmt::format("{} {} {}", text_at(budget, {"name"}), effect, first_few(budget["nodes"], limit_)));
    }
    if (items.empty()) return;
    heading("PodDisruptionBudgets in the way", Tone::warning);
    add_list(items);
  }

  /// Of a long plan, the first batches and those that follow a wait.
  void add_batches() {
    const Json& batches = at(plan_, {"batches"});
    if (batches.empty()) return;
    heading(fmt::format("Batches: {}", batches.size()));
    const auto waits = [&](std::size_t index) { return !batches[index]["after"].empty(); };
    for (std::size_t index = 0; index < batches.size(); ++index) {
      for (const Json& block : batches[index]["after"]) {
        page_.line(fmt::format("{}: {}", text_at(block, {"reason"}), text_at(block, {"message"})), Tone::warning, 2);
      }
      const std::size_t first = index;
      std::int64_t nodes = std::ssize(batches[index]["nodes"]);
      while (first >= limit_ && index + 1 < batches.size() && !waits(index + 1))
        nodes += std::ssize(batches[++index]["nodes"]);
      page_.line(first == index ? fmt::format("{}: {}", first + 1, first_few(batches[first]["nodes"], limit_))
                                : fmt::format("{} to {}: {}", first + 1, index + 1, counted(nodes, "node")),
                 Tone::plain, 2);
    }
  }

  void add_summary() {
    const auto count = [&](std::string_view key) { return number_at(plan_, {"summary", key}); };
    page_.gap();
    if (at(plan_, {"nodes"}).empty()) return page_.line("No node would change.", Tone::strong);
    page_.line(fmt::format("{}, {} in place, {} of owner, {}.", counted(count("upgrades"), "full upgrade"),
                           counted(count("restartsInPlace"), "restart"), counted(count("ownerChanges"), "change"),
                           counted(count("evictions"), "eviction")),
               Tone::strong);
  }

  const Json& plan_;
  Page page_;
  std::size_t limit_;
};

}  // namespace

Page plan_page(const Json& plan, const Terminal& terminal, bool everything) {
  return PlanWriter(plan, terminal, everything).write();
}

}  // namespace gpufleet::cli
