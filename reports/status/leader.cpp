#include "reports/status/leader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rules/model/enum_names.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::reports {

std::string_view name_of(Leader::State state) {
  static constexpr rules::EnumNames<Leader::State, 4> names{{"Unknown", "NoLease", "None", "Leading"}};
  return names[state];
}

Leader leader_of(const Json& lease, WallTime now) {
  if (lease.is_null()) {
    return {.state = Leader::State::no_lease,
            .message = fmt::format("there is no Lease {} here, so no controller leads, unless one runs without "
                                   "--leader-elect or keeps its Lease elsewhere",
                                   rules::lease_name)};
  }
  const std::string holder = text_at(lease, {"spec", "holderIdentity"});
  const auto renewed = parse_time(text_at(lease, {"spec", "renewTime"}));
  const std::chrono::seconds lasts(
      std::clamp<std::int64_t>(number_at(lease, {"spec", "leaseDurationSeconds"}), 0, INT32_MAX));
  if (!holder.empty() && renewed && now <= *renewed + lasts) return {Leader::State::leading, holder};
  const std::string cause = holder.empty() || !renewed
                                ? "nobody holds the Lease"
                                : fmt::format("{} last renewed the Lease at {}", holder, format_time(*renewed));
  return {Leader::State::none, holder, "no controller leads, so nothing changes: " + cause};
}

}  // namespace gpufleet::reports
