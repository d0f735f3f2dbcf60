#pragma once

#include "kube/api/open_writes.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::kube {

struct LeaseOptions {
  std::string namespace_name;
  std::string name;
  std::string identity;
  Duration renew_deadline = std::chrono::seconds(10);  // the Lease lasts five seconds longer
  Duration retry_period = std::chrono::seconds(2);
  /// Called on the transport's thread on winning and losing. After a loss it stands for election again.
  std::function<void(bool leading)> changed;
  /// Writes that the server may still apply. While there is one, a lost Lease is not claimed again and a held one is
  /// not released.
  std::shared_ptr<OpenWrites> open_writes = std::make_shared<OpenWrites>();
};

/// Leader election. Give it a transport of its own, so that load cannot delay a renewal.
class Elector {
 public:
  Elector(Transport& transport, LeaseOptions options);
  ~Elector();
  Elector(const Elector&) = delete;
  Elector& operator=(const Elector&) = delete;

  /// Until when no other can hold the Lease, by the transport's steady clock; in the past when not leading.
  /// Any thread may ask.
  SteadyTime write_deadline() const;
  /// Stops standing and gives the Lease up if it is held, then calls `done`. If a write is still open after two
  /// seconds, the Lease is left to run out.
  void resign(std::function<void()> done);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace gpufleet::kube
