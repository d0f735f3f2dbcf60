#pragma once

#include "rules/driver/status.hpp"

namespace gpufleet::rules {

/// Decides when the status of an NVIDIADriver or ClusterPolicy is written. A change of state or reason goes at once,
/// and one of the counts alone only every few seconds.
class StatusSchedule {
 public:
  struct Action {
    Json write;  // null for none
    std::optional<SteadyTime> wake;
  };

  /// `source` is the object that the status was worked out for, and `live` the newest stored status.
  Action next(const DriverStatus& status, const Object& source, const Json& live, const std::string& namespace_name,
              WallTime wall, SteadyTime now) const;
  /// Returns whether its state is another than at the last write.
  bool written(const DriverStatus& status, std::int64_t generation, Json stored, SteadyTime now);

 private:
  std::optional<DriverStatus> written_;
  std::int64_t generation_ = 0;
  Json stored_;
  SteadyTime written_at_;
};

}  // namespace gpufleet::rules
