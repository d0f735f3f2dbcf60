#include "tests/e2e/fixture.hpp"

#include <fmt/format.h>

namespace gpufleet::e2e {
namespace {

lab::Arguments with_program(const std::string& program, lab::Arguments arguments) {
  arguments.insert(arguments.begin(), program);
  return arguments;
}

bool ended_by_a_crash(lab::Controller& controller) {
  const int signal = controller.exit_code().value_or(0) - 128;
  const std::string log = controller.log();
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         log.find("Sanitizer") != std::string::npos || log.find(": runtime error: ") != std::string::npos;
}

}  // namespace

void Fixture::admit_any_driver() {
  api.call({.method = "PATCH",
            .path = kinds::crds.path({}, "nvidiadrivers.nvidia.com"),
            .body = R"([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema",
                         "value": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}])",
            .content_type = kube::json_patch_type});
  const kube::Request trial{.method = "POST",
                            .path = kinds::drivers.path() + "?dryRun=All",
                            .body = to_text(lab::make_driver("trial", {{"version", 1}}))};
  lab::wait_until("the looser schema to take effect", [&] { return api.send(trial).ok(); });
}

void Fixture::TearDown() {
  for (const auto& started : controllers()) EXPECT_FALSE(ended_by_a_crash(*started)) << "a controller crashed";
  EXPECT_NO_THROW(ensure_no_internal_error());
  if (!refusals_allowed_) {
    EXPECT_THAT(refused_to_chart_account(), testing::IsEmpty()) << "the chart's RBAC does not allow these requests";
  }
  if (HasFailure()) fmt::print("{}", describe());
}

lab::Outcome Fixture::kubectl(lab::Arguments arguments, const std::string& input) const {
  return run_as_admin(with_program("kubectl", std::move(arguments)), {.input = input});
}

lab::Outcome Fixture::helm(lab::Arguments arguments, const std::string& input) const {
  return run_as_admin(with_program("helm", std::move(arguments)), {.input = input});
}

lab::Outcome Fixture::cli(lab::Arguments arguments, const std::string& input) const {
  return run_as_admin(with_program(lab::gpufleet_program(), std::move(arguments)), {.input = input});
}

}  // namespace gpufleet::e2e
