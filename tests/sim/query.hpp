#pragma once

#include "rules/model/selector.hpp"
#include "tests/sim/store.hpp"

namespace gpufleet::sim {

/// What a request's path and Accept header ask for.
struct Query {
  Query(Store& store, const kube::Request& request);

  std::string_view parameter(std::string_view key) const;
  std::uint64_t number(std::string_view key) const;
  bool selects(const Version& object) const;
  /// The object as this request wants it: whole, or its metadata.
  void append(std::string& text, const Version& object) const;

  Table* table = nullptr;  // null if the server has no such resource
  std::string namespace_name;
  std::string name;
  std::string subresource;
  bool metadata_only = false;
  bool of_one_node = false;

 private:
  struct Field {
    std::string path;
    std::string value;
    bool equal = true;
  };

  void read_path(Store& store, std::string_view path);
  void read_selectors();

  StringMap parameters_;
  rules::Selector labels_;
  std::vector<Field> fields_;
};

}  // namespace gpufleet::sim
