#pragma once

// What a pod's own fields do not tell. Answers come on the transport's thread.

#include "kube/api/gateway.hpp"

namespace gpufleet::informers {

class Lookups : public std::enable_shared_from_this<Lookups> {
 public:
  using Answer = std::function<void(Result<bool>)>;

  explicit Lookups(kube::Gateway& gateway) : gateway_(gateway) {}

  /// Whether gpu.nvidia.com has allocated a device to the claim, other than for administrative access. A claim that
  /// cannot be found counts too: evicting a pod needlessly does less harm than unloading a driver under it.
  void claim_holds_gpu(const std::string& namespace_name, const std::string& name, Answer answer);
  void daemon_set_missing(const std::string& namespace_name, const std::string& name, Answer answer);

 private:
  void get_claim(const std::string& namespace_name, const std::string& name, std::size_t api, std::size_t tried,
                 Answer answer);

  kube::Gateway& gateway_;
  std::size_t claim_api_ = 0;  // the version of the API that last answered
};

}  // namespace gpufleet::informers
