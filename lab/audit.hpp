#pragma once

#include <filesystem>
#include <vector>

namespace gpufleet::lab {

/// One request as the API server logged it. A watch counts when it opens.
struct Served {
  std::string user;
  std::string verb;      // get, list, watch, create, update, patch or delete
  std::string resource;  // "nodes", "pods/eviction"; empty for discovery and the like
  std::string name;
  std::string uri;
  int status = 0;

  bool is_write() const { return verb != "get" && verb != "list" && verb != "watch"; }
};

/// The server's own record of everyone's requests but the administrator's and the control plane's.
class AuditLog {
 public:
  explicit AuditLog(std::filesystem::path file) : file_(std::move(file)) {}

  /// The present end of the log.
  std::uintmax_t mark() const;
  std::vector<Served> since(std::uintmax_t mark = 0) const;

 private:
  std::filesystem::path file_;
};

/// Counts by "verb resource", such as "patch nodes".
std::map<std::string, int> tally(const std::vector<Served>& requests);

}  // namespace gpufleet::lab
