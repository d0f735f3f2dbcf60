#include <fmt/format.h>

#include <iostream>

#include "cli/common/feed.hpp"
#include "cli/common/reports.hpp"
#include "reports/explanation.hpp"

namespace gpufleet::cli {
namespace {

struct ExplainOptions : ClusterOptions {
  std::string node;
};

Result<int> explain(Cluster& cluster, const ExplainOptions& options) {
  const std::string name = bare_name(options.node);
  const std::string home = cluster.operator_namespace(options.namespace_name);
  const auto updates = Feed(cluster, home).list();
  if (!updates) return failure(updates.error());
  reports::ClusterSnapshot snapshot(home, reports::unknown_manager_image);
  bool exists = false;
  for (const rules::Update& update : *updates) {
    const auto* node = std::get_if<rules::NodePtr>(&update.object);
    exists = exists || (node != nullptr && (*node)->name == name);
    snapshot.apply(update);
  }
  if (!exists) return failure(fmt::format("there is no node {:?}", name));
  snapshot.resolve();
  const WallTime now = cluster.transport().wall_now();
  const Json node = reports::explain_node(snapshot, name, now);
  std::cout << (options.output.empty() ? explanation_page(node, Terminal::of_stdout(), now).text()
                                       : serialise(node, options.output));
  return 0;
}

Command explain_command() {
  const auto options = std::make_shared<ExplainOptions>();
  return {"explain", "Say who owns a node, what it runs and should run, and what it waits for",
          "gpufleet explain gpu-node-17\n"
          "gpufleet explain gpu-node-17 -o json | jq -r .waitingFor",
          options->after({{"node", "The node's name", &options->node, true}}),
          [options] { return with_cluster(*options, [&](Cluster& cluster) { return explain(cluster, *options); }); }};
}

const Registration explain_registration(explain_command);

}  // namespace
}  // namespace gpufleet::cli
