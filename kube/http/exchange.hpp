#pragma once

#include <curl/curl.h>

#include <array>

#include "kube/auth/config.hpp"
#include "kube/auth/credentials.hpp"
#include "kube/http/server_url.hpp"
#include "kube/http/transport.hpp"

namespace gpufleet::kube {

using Instant = std::chrono::steady_clock::time_point;

struct Endpoint {
  Config config;
  ServerUrl url;
  std::string proxy;  // empty: none
};

class Connection;

/// One request and its answer, as a libcurl easy handle. Once prepared it must not move.
struct Exchange {
  Transport::Handle handle = 0;
  Request request;
  Transport::Data data;  // set for a stream
  Transport::Done done;  // unset for a ping
  Instant started;
  Instant deadline;
  bool cancelled = false;
  bool repeated = false;  // it was refused, and has been sent once more with new credentials

  Connection* connection = nullptr;
  std::shared_ptr<const Identity> identity;
  Response response;
  bool sent = false;
  bool streaming = false;
  std::array<char, CURL_ERROR_SIZE> error_text{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers{nullptr, curl_slist_free_all};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> connect_to{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy{nullptr, curl_easy_cleanup};

  /// Makes a new easy handle for the request and the identity.
  void prepare(const Endpoint& endpoint);
  /// Turns the response into a failure with no answer.
  void fail(std::string cause);
  void fail(CURLcode code, const Endpoint& endpoint);
};

}  // namespace gpufleet::kube
