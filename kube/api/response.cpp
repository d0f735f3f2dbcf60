#include "kube/api/response.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.hpp"
#include "base/text.hpp"

namespace gpufleet::kube {
namespace {

using Kind = ApiError::Kind;

/// The first of a Status' causes whose `key` has this value, or null.
const Json* find_cause(const Json& details, std::string_view key, std::string_view value) {
  const Json& causes = at(details, {"causes"});
  const auto found =
      std::find_if(causes.begin(), causes.end(), [&](const Json& cause) { return text_at(cause, {key}) == value; });
  return found == causes.end() ? nullptr : &*found;
}

/// Everything that answers 422 gives the reason Invalid, so only the details tell them apart. Validation and a
/// ValidatingAdmissionPolicy list causes, and a webhook that only sets the code sends no details.
Kind kind_of_422(const Json& details) {
  if (details.is_object() && details.empty()) return Kind::conflict;         // a JSON patch did not apply
  if (find_cause(details, "field", "patch") != nullptr) return Kind::other;  // its result could not be decoded
  return Kind::invalid;
}

/// A webhook may refuse with any code. The server's own Status always has a reason, but for some of its 500s.
bool has_webhooks_code(int status, const Json& body) {
  const bool misleading = status == 404 || status == 409 || status == 410 || status > 500;
  return misleading && text_at(body, {"kind"}) == "Status" && text_at(body, {"reason"}).empty();
}

/// Flow control answers in plain text, before the request is looked at.
Kind kind_of_429(const Json& body) {
  if (find_cause(at(body, {"details"}), "reason", "DisruptionBudget") != nullptr) return Kind::eviction_refused;
  return text_at(body, {"kind"}) == "Status" ? Kind::declined : Kind::too_many_requests;
}

Kind kind_of_status(int status, const Json& body) {
  if (has_webhooks_code(status, body)) return Kind::declined;
  const Json& details = at(body, {"details"});
  switch (status) {
    case 400:
    case 413:
      return Kind::invalid;
    case 401:
      return Kind::unauthorized;
    case 403:
      return Kind::forbidden;
    case 404:
      return Kind::not_found;
    case 409:
      return Kind::conflict;
    case 410:
      return Kind::expired;
    case 422:
      return kind_of_422(details);
    case 429:
      return kind_of_429(body);
    case 504:
      return find_cause(details, "reason", "ResourceVersionTooLarge") != nullptr ? Kind::cache_behind
                                                                                 : Kind::server_fault;
    default:
      return status >= 500 ? Kind::server_fault : Kind::other;
  }
}

/// A ValidatingAdmissionPolicy's 403 lists causes, and a webhook's has no details. RBAC's, a quota's and Pod
/// Security's all have details without causes.
bool may_be_from_rbac(const Json& details) {
  return details.is_object() && at(details, {"causes"}).empty();
}

std::string message_of_status(const Response& response, const Json& body) {
  // The server's own words are left out, since they may quote the token.
  if (response.status == 401) {
    return "the API server refused the credentials (401 Unauthorized); renew the token or client certificate, and "
           "check that it is for this cluster";
  }
  std::string said = text_at(body, {"message"});
  if (said.empty() && !response.ok()) said = response.body;
  said = one_line(said);
  const std::string reason = said.empty() ? "" : ": " + said;
  if (response.status != 403) return fmt::format("the API server answered {}{}", response.status, reason);
  if (!said.empty() && !may_be_from_rbac(at(body, {"details"}))) return "403 Forbidden" + reason;
  return "403 Forbidden" + reason +
         "; if a permission is missing, grant it with an RBAC role, or use other credentials";
}

/// The server names the PodDisruptionBudget nowhere but in the text of its cause.
std::string pdb_named_in(const Json& details) {
  constexpr std::string_view lead = "The disruption budget ";
  const Json* cause = find_cause(details, "reason", "DisruptionBudget");
  const std::string text = cause == nullptr ? "" : text_at(*cause, {"message"});
  return text.starts_with(lead) ? text.substr(lead.size(), text.find(' ', lead.size()) - lead.size()) : "";
}

}  // namespace

ApiError error_of(const Response& response) {
  if (response.status == 0) {
    return {.kind = response.never_sent ? Kind::not_sent : Kind::no_answer,
            .message = response.error.empty() ? "no answer from the API server" : one_line(response.error),
            .retry_after = response.retry_after,
            .misconfigured = response.misconfigured};
  }
  const Json body = Json::parse(response.body, nullptr, false);
  const Json& details = at(body, {"details"});
  return {.kind = kind_of_status(response.status, body),
          .message = message_of_status(response, body),
          .pdb = pdb_named_in(details),
          .status = response.status,
          .retry_after = response.retry_after};
}

bool failed_with(const Response& response, ApiError::Kind kind) {
  return !response.ok() && error_of(response).kind == kind;
}

std::string describe(const Response& response) {
  return error_of(response).message;
}

}  // namespace gpufleet::kube
