#pragma once

#include "lab/api.hpp"
#include "lab/control_plane.hpp"
#include "tests/node/guest.hpp"

namespace gpufleet::node {

inline constexpr const char* node_name = "gpu-node";
inline constexpr const char* first_version = "600.1";

/// A cluster whose one node is the guest. Nothing is simulated, and gpufleet runs on that node, from its chart.
class RealNode {
 public:
  /// Returns once the node is Ready, with nothing installed.
  explicit RealNode(const std::filesystem::path& prepared);

  lab::ControlPlane plane;
  lab::Api api;
  Guest guest;

  /// Installs the chart with values.yaml, and returns once the node is GPUReady.
  void install();
  /// `helm upgrade` with these values merged into those so far.
  void upgrade_release(const Json& changes);
  void set_version(const std::string& version) { upgrade_release({{"driver", {{"version", version}}}}); }
  /// Runs helm, kubectl or gpufleet as the administrator, and returns its output. Throws if it fails.
  std::string run(const lab::Arguments& argv, const std::string& input = {}) const;

  /// A pod that asks for the GPU and holds its device open. Returns once it does.
  void start_job();
  bool job_runs();
  void end_job();

  Json node();
  std::string upgrade_state();
  std::string reason();
  void label(const Json& labels);
  /// The one that is bound and not terminating, or null.
  Json driver_pod();
  /// By the guest's kernel.
  std::string loaded_version();

  /// The journal's entries since forget().
  std::vector<std::string> journal() const;
  void forget() { journal_start_ = guest.journal().size(); }

  /// Polls gently, since the guest needs the CPU.
  static void wait_until(const std::string& what, const std::function<bool()>& condition);
  void wait_for_entry(const std::string& start) const;
  /// Until the node is upgrade-done, in service and GPUReady, with a ready pod of this version.
  void wait_settled(const std::string& version);

  /// The controller's log lines that report an exception or a failed check.
  std::string internal_errors();
  /// "USER VERB URI" of each request that a pod's account was refused.
  std::vector<std::string> refused_requests() const;
  /// The node, the pods, their Events and the end of their logs, for a failure's message.
  std::string describe();

 private:
  void register_node();

  Json values_;
  std::size_t journal_start_ = 0;
};

}  // namespace gpufleet::node
