#include <fmt/format.h>

#include <iostream>

#include "base/text.hpp"
#include "cli/common/cluster_watch.hpp"
#include "cli/common/leader.hpp"
#include "cli/common/serialise.hpp"
#include "cli/common/terminal.hpp"
#include "reports/explanation/explanation.hpp"

namespace gpufleet::cli {
namespace {

struct ExplainOptions : ClusterOptions {
  std::string node;
};

Result<int> explain(Cluster& cluster, const ExplainOptions& options) {
  const std::string name = bare_name(options.node);
  const std::string home = cluster.operator_namespace(options.namespace_name);
  const auto updates = ClusterWatch(cluster, home).list();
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
  const reports::Explanation node = reports::explain_node(snapshot, name, now);
  if (const reports::Leader leader = read_leader(cluster, home); leader.state == reports::Leader::State::none)
    std::cerr << "Warning: " << one_line(leader.message) << '\n';
  std::cout << (options.output.empty() ? text_of(node, stdout_terminal(), now).text()
                                       : serialise(json_of(node), options.output));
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
