#include "informers/decode.hpp"
#include "informers/informers.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpufleet::fuzz {

void check(std::string_view input) {
  const auto node = informers::decode_node(input);
  const auto pod = informers::decode_pod(input);
  informers::decode_workload(input);
  informers::decode_claim_holds_gpu(input);
  for (const kube::Resource& kind :
       {rules::nvidia_drivers, kube::daemon_sets, kube::controller_revisions, kube::config_maps}) {
    informers::decode_object(kind, input);
  }
  // Another parse overwrites the parser's buffer, so a snapshot that still pointed into it would differ.
  informers::decode_node('"' + std::string(input.size(), '?') + '"');
  if (node) {
    require(!(*node)->name.empty(), "a node has a name");
    require(**node == *informers::decode_node(input).value(), "the same text gives the same node");
  }
  if (pod && *pod) require(**pod == *informers::decode_pod(input).value(), "the same text gives the same pod");
}

}  // namespace gpufleet::fuzz
