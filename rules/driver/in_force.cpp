#include "rules/driver/in_force.hpp"

#include "base/check.hpp"
#include "base/fingerprint.hpp"
#include "rules/driver/render/render.hpp"

namespace gpufleet::rules {
namespace {

SpecHash spec_hash_of(const Driver& driver) {
  std::string specs;
  for (const auto& spec : {*driver.spec, *driver.vgpu_manager}) specs += spec ? spec_fingerprint(*spec) : "";
  return SpecHash(fingerprint(specs));
}

std::string first_problem_of(const Driver& driver) {
  if (driver.selector_problem) return driver.selector_problem->message();
  if (!driver.spec) return driver.spec.error().message();
  if (!driver.vgpu_manager) return driver.vgpu_manager.error().message();
  return driver.policy ? "" : driver.policy.error().message();
}

}  // namespace

DriverInForce put_in_force(Driver driver, const DriverInForce* before) {
  // While a spec cannot be read, the rollout of the last one is still the current one.
  SpecHash spec_hash = before != nullptr ? before->spec_hash : SpecHash();
  if (driver.spec && driver.vgpu_manager) {
    const bool already_hashed = before != nullptr && *driver.spec && before->driver.spec == driver.spec;
    if (!already_hashed) spec_hash = spec_hash_of(driver);
  }
  const bool can_claim = !driver.selector_problem;
  std::string problem = first_problem_of(driver);
  return {std::move(driver), std::move(spec_hash), can_claim, std::move(problem)};
}

DriversInForce::DriversInForce(std::initializer_list<DriverInForce> drivers) {
  for (const DriverInForce& driver : drivers) add(driver);
}

DriverIndex DriversInForce::add(DriverInForce driver) {
  check(by_id_.emplace(driver.driver.id, next_).second, "no two drivers in force have the same id");
  entries_.emplace(next_, std::move(driver));
  return next_++;
}

void DriversInForce::remove(DriverIndex index) {
  by_id_.erase(entries_.at(index).driver.id);
  entries_.erase(index);
}

std::optional<DriverIndex> find_driver(const DriversInForce& drivers, std::string_view id) {
  const auto found = drivers.by_id().find(id);
  return found != drivers.by_id().end() ? std::optional(found->second) : std::nullopt;
}

std::optional<DriverIndex> find_driver(const DriversInForce& drivers, std::string_view id, std::string_view uid) {
  const auto found = find_driver(drivers, id);
  return found && drivers[*found].driver.source->uid == uid ? found : std::nullopt;
}

}  // namespace gpufleet::rules
