#include "kube/http/server_url.hpp"

#include <curl/curl.h>

#include <memory>

namespace gpufleet::kube {

bool ServerUrl::loopback() const {
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

Result<ServerUrl> parse_server_url(const std::string& text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(url.get(), which, &value, CURLU_DEFAULT_PORT);
    std::string copy = value == nullptr ? "" : value;
    curl_free(value);
    return copy;
  };
  const bool parsed = curl_url_set(url.get(), CURLUPART_URL, text.c_str(), CURLU_DEFAULT_SCHEME) == CURLUE_OK;
  const std::string scheme = part(CURLUPART_SCHEME);
  if (!parsed || (scheme != "https" && scheme != "http")) return failure("must be a URL such as https://HOST:6443");
  ServerUrl server{scheme == "https", part(CURLUPART_HOST), part(CURLUPART_PORT), part(CURLUPART_PATH)};
  while (server.prefix.ends_with('/')) server.prefix.pop_back();
  return server;
}

}  // namespace gpufleet::kube
