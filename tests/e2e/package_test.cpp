// The Debian package, unpacked away from the checkout.

#include "tests/e2e/fixture.hpp"

namespace gpufleet::e2e {
namespace {

std::string output_of_packaging_tool(const lab::Arguments& argv) {
  const auto outcome = lab::run(argv, {.patience = std::chrono::minutes(3)});
  if (outcome.exit_code != 0) throw lab::Failure(argv[0] + ": " + outcome.out + outcome.err);
  return outcome.out;
}

class Package : public Fixture {
 public:
  Package() : Fixture({.crds = {}}) {}
};

TEST_F(Package, HoldsAllThatIsNeededToServeAClusterWithoutHelm) {
  const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const auto out = plane.dir().path() / "package";
  output_of_packaging_tool(
      {"cpack", "--config", build / "CPackConfig.cmake", "-B", out, "-D", "CPACK_DEBIAN_FILE_NAME=gpufleet.deb"});
  const auto depends = output_of_packaging_tool({"dpkg-deb", "--field", out / "gpufleet.deb", "Depends"});
  for (const char* package : {"tzdata", "libcurl4", "libcaf-core"}) EXPECT_THAT(depends, testing::HasSubstr(package));
  output_of_packaging_tool({"dpkg-deb", "--extract", out / "gpufleet.deb", out / "root"});
  const auto usr = out / "root/usr";

  install_crds(usr / "share/gpufleet/chart/crds");
  const auto applied = kubectl({"apply", "-f", usr / "share/gpufleet/gpufleet.yaml"});
  ASSERT_EQ(applied.exit_code, 0) << applied.err;
  const auto nodes = add_nodes("gpu", 2);
  install({lab::make_default_driver("main")}, {.command = {"env", "-C", "/", usr / "bin/gpufleet", "run"}});
  wait_settled(nodes, lab::old_version);

  const auto path = fmt::format("{}:{}", (usr / "bin").string(), std::getenv("PATH"));
  kubectl({"create", "serviceaccount", "reader", "-n", lab::operator_namespace});
  const std::string subject = "--serviceaccount=gpu-operator:reader";
  kubectl({"create", "clusterrolebinding", "reader", "--clusterrole=gpufleet-reader", subject});
  kubectl({"create", "rolebinding", "reader", "--role=gpufleet-reader", subject, "-n", lab::operator_namespace});
  const lab::RunOptions as_reader{
      .input = to_text(lab::make_default_driver("main", {{"version", lab::new_version}})),
      .environment = {{"PATH", path}, {"KUBECONFIG", plane.write_kubeconfig("reader", token_for("reader"))}}};
  const auto status = lab::run({"kubectl", "gpufleet", "status"}, as_reader);
  EXPECT_THAT(status.out, testing::HasSubstr(lab::old_version)) << status.err;
  const auto plan = lab::run({"kubectl", "gpufleet", "plan", "-f", "-"}, as_reader);
  EXPECT_THAT(plan.out, testing::HasSubstr(lab::new_version)) << plan.err;
}

}  // namespace
}  // namespace gpufleet::e2e
