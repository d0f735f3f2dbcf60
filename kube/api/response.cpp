#include "kube/api/response.hpp"

#include <fmt/format.h>

#include <future>
#include <thread>

#include "base/json.hpp"
#include "kube/http/curl_transport.hpp"
#include "kube/yaml/text.hpp"

namespace gpufleet::kube {

std::string describe(const Response& response) {
  if (response.status == 0) return response.error.empty() ? "no answer from the API server" : one_line(response.error);
  if (response.status == 401) {
    return "the API server refused the credentials (401 Unauthorized); renew the token or client certificate, and "
           "check that it is for this cluster";
  }
  std::string message = text_at(Json::parse(response.body, nullptr, false), {"message"});
  if (message.empty() && !response.ok()) message = response.body;
  message = one_line(message);
  if (response.status == 403) {
    // Admission and quotas answer 403 too, and no role cures those.
    const bool rbac = message.empty() || message.find(" cannot ") != std::string::npos;
    return fmt::format("403 Forbidden{}{}{}", message.empty() ? "" : ": ", message,
                       rbac ? "; grant this with an RBAC role, or use other credentials" : "");
  }
  return fmt::format("the API server answered {}{}{}", response.status, message.empty() ? "" : ": ", message);
}

Response call(Transport& transport, const Request& request) {
  constexpr int max_retries = 10;
  for (int retries = 0;; ++retries) {
    auto promise = std::make_shared<std::promise<Response>>();
    auto answer = promise->get_future();
    transport.send(request, [sent = std::move(promise)](Response response) { sent->set_value(std::move(response)); });
    Response response;
    try {
      response = answer.get();
    } catch (const std::future_error&) {
      response.error = "the client has stopped";
    }
    if (retries == max_retries || !response.retry_after || !worth_retrying(request, response)) return response;
    std::this_thread::sleep_for(*response.retry_after);
  }
}

bool cache_is_behind(const Response& response) {
  return response.status == 504 && response.body.find("ResourceVersionTooLarge") != std::string::npos;
}

bool is_refusal(const Response& response) {
  const Json status = Json::parse(response.body, nullptr, false);
  // A failed test of a JSON patch is a 422 too, but names no field.
  const Json& causes = at(status, {"details", "causes"});
  const bool names_field = std::any_of(causes.begin(), causes.end(), [](const Json& cause) {
    const std::string field = text_at(cause, {"field"});
    return !field.empty() && field != "patch";
  });
  return response.status == 400 || response.status == 403 || response.status == 413 ||
         (response.status == 422 && (names_field || text_at(status, {"message"}).find("denied") != std::string::npos));
}

bool worth_retrying(const Request& request, const Response& response) {
  if (cache_is_behind(response)) return false;  // the caller has a quicker way: a consistent list
  if (response.status >= 500) return request.method == "GET" && response.retry_after.has_value();
  if (response.status != 429) return false;
  return request.path.find("/eviction") == std::string::npos ||
         (response.body.find("DisruptionBudget") == std::string::npos &&
          response.body.find("disruption budget") == std::string::npos);
}

ApiError error_of(const Response& response) {
  using Kind = ApiError::Kind;
  ApiError error{Kind::other, describe(response)};
  const int status = response.status;
  if (status == 0) error.kind = response.never_sent ? Kind::not_sent : Kind::no_answer;
  if (status == 401) error.kind = Kind::unauthorized;
  if (status == 404) error.kind = Kind::not_found;
  if (status == 409 || status == 422) error.kind = Kind::conflict;
  if (status == 410) error.kind = Kind::expired;
  if (is_refusal(response)) error.kind = status == 403 ? Kind::forbidden : Kind::invalid;
  if (status == 429) error.kind = Kind::too_many_requests;
  if (status >= 500) error.kind = cache_is_behind(response) ? Kind::cache_behind : Kind::server_fault;
  constexpr std::string_view lead = "The disruption budget ";
  const Json body = Json::parse(response.body, nullptr, false);
  for (const Json& cause : at(body, {"details", "causes"})) {
    if (status == 429 && text_at(cause, {"reason"}) == "DisruptionBudget") error.kind = Kind::eviction_refused;
    const std::string message = text_at(cause, {"message"});
    if (message.starts_with(lead))
      error.pdb = message.substr(lead.size(), message.find(' ', lead.size()) - lead.size());
  }
  return error;
}

}  // namespace gpufleet::kube
