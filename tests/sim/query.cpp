#include "tests/sim/query.hpp"

#include <charconv>

namespace gpufleet::sim {
namespace {

/// Takes the text before the next separator off the front.
std::string_view take_until(std::string_view& text, char separator) {
  const auto part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t index = 0; index < text.size(); ++index) {
    unsigned byte = static_cast<unsigned char>(text[index]);
    if (byte == '%' && index + 2 < text.size()) {
      std::from_chars(text.data() + index + 1, text.data() + index + 3, byte, 16);
      index += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

std::string_view field_of(const Version& object, std::string_view path) {
  if (path == "metadata.name") return object.name;
  if (path == "metadata.namespace") return object.namespace_name;
  if (path == "spec.nodeName") return object.node;
  if (path == "status.phase") return view_at(object.body, {"status", "phase"});
  throw std::invalid_argument(fmt::format("the simulated server has no field selector {}", path));
}

}  // namespace

Query::Query(Store& store, const kube::Request& request)
    : metadata_only(request.accept.find("as=PartialObjectMetadata") != std::string::npos) {
  std::string_view rest = request.path;
  read_path(store, take_until(rest, '?'));
  while (!rest.empty()) {
    std::string_view pair = take_until(rest, '&');
    const auto key = take_until(pair, '=');
    parameters_.emplace(key, unescape(pair));
  }
  read_selectors();
}

void Query::read_path(Store& store, std::string_view path) {
  take_until(path, '/');
  if (take_until(path, '/') == "apis") take_until(path, '/');
  take_until(path, '/');
  std::string_view plural = take_until(path, '/');
  if (plural == "namespaces" && path.find('/') != std::string_view::npos) {
    namespace_name = take_until(path, '/');
    plural = take_until(path, '/');
  }
  table = store.table(plural);
  name = unescape(take_until(path, '/'));
  subresource = path;
}

void Query::read_selectors() {
  if (const auto text = parameter("labelSelector"); !text.empty()) labels_ = rules::Selector::parse(text).value();
  for (std::string_view rest = parameter("fieldSelector"); !rest.empty();) {
    std::string_view term = take_until(rest, ',');
    std::string_view path = take_until(term, '=');
    const bool equal = !path.ends_with('!');
    if (!equal) path.remove_suffix(1);
    of_one_node = of_one_node || (equal && path == "spec.nodeName");
    fields_.push_back({std::string(path), std::string(term), equal});
  }
}

std::string_view Query::parameter(std::string_view key) const {
  const auto found = parameters_.find(key);
  return found == parameters_.end() ? std::string_view() : found->second;
}

std::uint64_t Query::number(std::string_view key) const {
  const auto text = parameter(key);
  std::uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

bool Query::selects(const Version& object) const {
  if (!namespace_name.empty() && object.namespace_name != namespace_name) return false;
  for (const Field& field : fields_) {
    if ((field_of(object, field.path) == field.value) != field.equal) return false;
  }
  if (labels_.empty()) return true;
  std::vector<rules::Labels::Entry> entries;
  for (auto entry = object.labels->begin(); entry != object.labels->end(); ++entry) {
    entries.emplace_back(entry.key(), entry->get_ref<const std::string&>());
  }
  return labels_.matches(rules::Labels(std::move(entries)));
}

void Query::append(std::string& text, const Version& object) const {
  if (!metadata_only) {
    text += object.text();
    return;
  }
  text += R"({"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":)";
  text += object.body["metadata"].dump();
  text += '}';
}

}  // namespace gpufleet::sim
