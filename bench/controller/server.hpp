#pragma once

#include "bench/controller/cluster.hpp"
#include "bench/controller/wire.hpp"

namespace gpufleet::bench {

/// Answers the controller's requests from a cluster. It throws on one that it does not know, since a wrong answer
/// would make the figures wrong. A watch starts at the present, so the cluster must stay still until all are open.
class SyntheticServer {
 public:
  explicit SyntheticServer(SyntheticCluster& cluster);
  SyntheticServer(const SyntheticServer&) = delete;
  SyntheticServer& operator=(const SyntheticServer&) = delete;

  void receive(const FrameHeader& header, std::string_view payload);

  /// Frames for the controller.
  std::string outbox;
  /// All but watches.
  std::size_t requests = 0;
  std::size_t writes = 0;
  std::size_t conflicts = 0;

 private:
  struct Call;
  struct Reply {
    int status = 200;
    std::string body;
  };

  Reply answer(const Call& call);
  Reply list(const Call& call);
  Reply write(const Call& call);

  SyntheticCluster& cluster_;
  std::map<std::uint64_t, std::string> watches_;  // the plural of each
};

}  // namespace gpufleet::bench
