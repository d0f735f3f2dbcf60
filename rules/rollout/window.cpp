#include "rules/rollout/window.hpp"

#include <algorithm>
#include <set>

namespace gpufleet::rules::rollout {
namespace {

// Daylight saving can swallow a weekly window once.
constexpr int days_ahead = 16;
constexpr int most_windows_walked = 200;

bool opens_on(const Window& window, cctz::civil_day day) {
  return window.days.test(static_cast<std::size_t>(cctz::get_weekday(day)));
}

bool window_holds(const Window& window, WallTime time) {
  const auto clock = cctz::convert(time, window.zone);
  const cctz::civil_day today(clock);
  const int minute = clock.hour() * 60 + clock.minute();
  if (window.start < window.end) return opens_on(window, today) && minute >= window.start && minute < window.end;
  return (opens_on(window, today) && minute >= window.start) || (opens_on(window, today - 1) && minute < window.end);
}

/// Every moment at which the window may open or close.
void add_edges(const Window& window, WallTime time, std::set<WallTime>& edges) {
  const cctz::civil_day today(cctz::convert(time, window.zone));
  for (int day = -1; day <= days_ahead; ++day) {
    for (const int minute : {window.start, window.end}) {
      const auto moments = window.zone.lookup(cctz::civil_minute(today + day) + minute);
      edges.insert({moments.pre, moments.trans, moments.post});
    }
  }
}

}  // namespace

bool is_open(const Windows& windows, WallTime time) {
  return windows.empty() ||
         std::any_of(windows.begin(), windows.end(), [&](const Window& window) { return window_holds(window, time); });
}

std::optional<WallTime> next_change(const Windows& windows, WallTime time) {
  std::set<WallTime> edges;
  for (const auto& window : windows) add_edges(window, time, edges);
  const bool open = is_open(windows, time);
  const auto change =
      std::find_if(edges.upper_bound(time), edges.end(), [&](WallTime edge) { return is_open(windows, edge) != open; });
  return change == edges.end() ? std::nullopt : std::optional(*change);
}

std::optional<WallTime> after_open_time(const Windows& windows, WallTime from, Duration work) {
  for (int step = 0; step < 2 * most_windows_walked; ++step) {
    const bool open = is_open(windows, from);
    const auto change = next_change(windows, from);
    if (open && (!change || from + work <= *change)) return from + work;
    if (!change) break;
    if (open) work -= *change - from;
    from = *change;
  }
  return std::nullopt;
}

}  // namespace gpufleet::rules::rollout
