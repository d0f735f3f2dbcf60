#include "lab/audit.hpp"

#include <fstream>

#include "lab/decode.hpp"

namespace gpufleet::lab {

std::uintmax_t AuditLog::mark() const {
  std::error_code absent;
  const auto size = std::filesystem::file_size(file_, absent);
  return absent ? 0 : size;
}

std::vector<Served> AuditLog::since(std::uintmax_t mark) const {
  std::vector<Served> requests;
  std::ifstream log(file_);
  log.seekg(static_cast<std::streamoff>(mark));
  simdjson::dom::parser parser;
  for (std::string line; std::getline(log, line);) {
    Element entry;
    if (parser.parse(line).get(entry) != simdjson::SUCCESS) continue;  // the server is still writing it
    Served served{.user = text_in(entry, "/user/username"),
                  .verb = text_in(entry, "/verb"),
                  .resource = text_in(entry, "/objectRef/resource"),
                  .name = text_in(entry, "/objectRef/name"),
                  .uri = text_in(entry, "/requestURI")};
    // A watch is logged twice, even one that is refused.
    if (served.verb == "watch" && text_in(entry, "/stage") != "ResponseStarted") continue;
    if (const auto part = text_in(entry, "/objectRef/subresource"); !part.empty()) served.resource += "/" + part;
    std::int64_t code = 0;
    if (entry.at_pointer("/responseStatus/code").get(code) == simdjson::SUCCESS) served.status = static_cast<int>(code);
    requests.push_back(std::move(served));
  }
  return requests;
}

std::map<std::string, int> tally(const std::vector<Served>& requests) {
  std::map<std::string, int> counts;
  for (const auto& request : requests) {
    ++counts[request.verb + " " + (request.resource.empty() ? "discovery" : request.resource)];
  }
  return counts;
}

}  // namespace gpufleet::lab
