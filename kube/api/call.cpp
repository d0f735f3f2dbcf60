#include "kube/api/call.hpp"

#include <future>
#include <thread>

#include "kube/api/response.hpp"

namespace gpufleet::kube {
namespace {

constexpr int max_call_retries = 10;

Response call_once(Transport& transport, const Request& request) {
  auto promise = std::make_shared<std::promise<Response>>();
  auto answer = promise->get_future();
  transport.send(request, [sent = std::move(promise)](Response response) { sent->set_value(std::move(response)); });
  try {
    return answer.get();
  } catch (const std::future_error&) {
    return {.error = "the client has stopped"};
  }
}

}  // namespace

Response call(Transport& transport, const Request& request) {
  for (int retries = 0;; ++retries) {
    Response response = call_once(transport, request);
    if (response.ok() || !response.retry_after || retries == max_call_retries) return response;
    if (!error_of(response).asks_to_repeat(request.method)) return response;
    std::this_thread::sleep_for(*response.retry_after);
  }
}

}  // namespace gpufleet::kube
