#pragma once

// Reads YAML or JSON files as kubectl does, and keeps the line of each field for messages.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "base/result.hpp"

namespace gpufleet::kube {

struct Document {
  Json value;
  std::string file;
  std::map<std::string, int> lines;  // by field path, such as "spec.env[0].name"; "" is the document itself
  std::vector<std::string> notes;    // about keys that were given twice, each with its file and line

  /// "FILE:LINE: field: cause". The line is the field's, or that of the nearest parent which the document has.
  std::string locate(const Error& error) const;
};

/// Every document in the text, with empty ones left out and the items of a `kind: *List` as documents of their own.
Result<std::vector<Document>> parse_documents(std::string_view text, const std::string& file);
/// The same from a file, or from standard input for "-".
Result<std::vector<Document>> read_documents(const std::filesystem::path& file);

}  // namespace gpufleet::kube
