#pragma once

// Reads YAML or JSON as people save it, and writes YAML.

#include <filesystem>

#include "base/json.hpp"
#include "base/result.hpp"

namespace gpufleet::kube {

struct Document {
  Json value;
  std::string file;
  std::map<std::string, int> lines;  // by field path, such as "spec.env[0].name"; "" is the document itself

  /// "FILE:LINE: problem", for a problem that starts with a field path and a colon. The line is that field's, or
  /// that of the nearest parent which the document has.
  std::string locate(std::string_view problem) const;
  std::string locate(const Error& error) const { return locate(error.message()); }
};

/// Every document in the text, with empty ones left out and the items of a `kind: *List` as documents of their own.
Result<std::vector<Document>> parse_documents(std::string_view text, const std::string& file);
/// The same from a file, or from standard input for "-".
Result<std::vector<Document>> read_documents(const std::filesystem::path& file);

std::string to_yaml(const Json& value);

}  // namespace gpufleet::kube
