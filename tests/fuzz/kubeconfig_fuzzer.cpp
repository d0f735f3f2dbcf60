#include "kube/auth/kubeconfig.hpp"
#include "kube/yaml/yaml_writer.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpufleet::fuzz {

void check(std::string_view input) {
  const auto documents = kube::parse_documents(input, "config");
  if (!documents) require(documents.error().message().find('\n') == std::string::npos, "an error is one line");
  if (!documents || documents->empty()) return;

  // YAML limits a key to 1024 characters, and an escape takes up to six for a byte.
  const std::string written = kube::to_yaml(documents->front().value);
  if (written.size() < 1024) {
    const auto again = kube::parse_documents(written, "written");
    require(again && again->size() == 1 && kube::to_yaml(again->front().value) == written,
            "what is written reads back");
  }

  const auto config = kube::resolve_kubeconfig(*documents, "");
  if (!config) return;
  require(config->server.starts_with("https://") || !config->credentials, "plain HTTP gets no credentials");
  for (const std::string& header : config->headers) {
    require(header.find_first_of("\r\n") == std::string::npos, "a header is one line");
  }
}

}  // namespace gpufleet::fuzz
