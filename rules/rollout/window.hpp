#pragma once

#include <cctz/time_zone.h>

#include <bitset>
#include <optional>
#include <vector>

#include "base/time.hpp"

namespace gpufleet::rules::rollout {

/// It is open whenever a clock on the wall in its zone reads from `start` up to `end`. So an hour that daylight saving
/// skips is lost, and one that it repeats counts twice.
struct Window {
  std::bitset<7> days = 0b1111111;  // on which it opens; Monday is bit 0
  int start = 0;                    // minutes after midnight
  int end = 0;                      // on the next day, unless it is after `start`
  cctz::time_zone zone;
};
using Windows = std::vector<Window>;

/// Whether any of them is open. With none, it always is.
bool is_open(const Windows& windows, WallTime time);
/// The first moment after `time` at which is_open changes, if there is one within 16 days.
std::optional<WallTime> next_change(const Windows& windows, WallTime time);
/// When `work` is done, if it begins at `from` and goes on only in open windows. Unset after 200 windows.
std::optional<WallTime> after_open_time(const Windows& windows, WallTime from, Duration work);

}  // namespace gpufleet::rules::rollout
