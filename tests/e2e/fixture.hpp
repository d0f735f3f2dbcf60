#pragma once

// Each test gets a cluster of its own, which costs seconds: check several things in one test.
//
//   using Upgrade = Fixture;
//
//   TEST_F(Upgrade, ANewVersionReachesEveryNode) {
//     const auto nodes = add_nodes("gpu", 3);
//     install({lab::make_cluster_policy(), lab::make_default_driver("main")});
//     wait_settled(nodes, lab::old_version);
//     forget();
//     edit_driver("main", {{"version", lab::new_version}});
//     wait_settled(nodes, lab::new_version);
//     EXPECT_EQ(record.peak_cordoned(), 1U);
//   }

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lab/lab.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::e2e {

using lab::chart_dir;
using lab::Names;
using lab::NameSet;
namespace kinds = lab::kinds;

inline constexpr const char* controller_account = "gpufleet";
inline constexpr const char* controller_user = "system:serviceaccount:gpu-operator:gpufleet";

/// A Lab whose controllers run as the Helm chart's ServiceAccount. The test fails if that account was refused
/// anything, or if a controller crashed or logged an internal error. For other options, derive from it and pass them
/// to the constructor: `Fixture({.operands = true})` also gets the RBAC of operands.enabled.
class Fixture : public ::testing::Test, public lab::Lab {
 public:
  explicit Fixture(lab::LabOptions options = {}) : Lab(std::move(options)) {}

  /// On first use, applies the chart's ServiceAccount and RBAC, unless the account is there already (after a
  /// `helm install`, say). The token is in plane.dir(), in gpufleet.token.
  std::filesystem::path controller_kubeconfig() override { return chart_kubeconfig(); }

 protected:
  void TearDown() override;

  /// For a test that provokes a 403.
  void allow_refusals() { refusals_allowed_ = true; }

  /// Replaces the NVIDIADriver schema by one that admits anything, as an old or foreign CRD might.
  void admit_any_driver();

  /// Each runs with the administrator's KUBECONFIG.
  lab::Outcome kubectl(lab::Arguments arguments, const std::string& input = {}) const;
  lab::Outcome helm(lab::Arguments arguments, const std::string& input = {}) const;
  lab::Outcome cli(lab::Arguments arguments, const std::string& input = {}) const;

 private:
  bool refusals_allowed_ = false;
};

}  // namespace gpufleet::e2e
