#pragma once

#include "lab/process.hpp"
#include "lab/scratch.hpp"

namespace gpufleet::node {

/// Where the guest finds the API server: the first address of the Services' range, so it needs no kube-proxy.
inline constexpr const char* api_server_address = "10.0.2.97";
inline constexpr const char* service_range = "10.0.2.96/28";

/// Emulation is slow, and only a failing run waits this long.
inline constexpr Duration guest_patience = std::chrono::minutes(8);

/// The emulated machine that prepare.sh has made. It reaches the API server and nothing else, and its disk forgets
/// every write when this object goes.
class Guest {
 public:
  /// Returns once it takes commands.
  Guest(const std::filesystem::path& prepared, int api_server_port);

  /// Runs a shell command as root, and returns its output. Throws if it fails.
  std::string run(const std::string& command);
  /// The file is on the disk when this returns, so it survives a power cut.
  void write_file(const std::string& path, const std::string& content);

  /// Both return once it takes commands again.
  void reboot();
  void cut_power();

  /// What the kernel module and the stand-ins have said, over all boots.
  std::vector<std::string> journal() const;

 private:
  std::string run_program(const lab::Arguments& argv);
  void wait_for_new_boot();

  lab::ScratchDir dir_;
  lab::Process qemu_;
  std::string boot_id_;
};

}  // namespace gpufleet::node
