#include "kube/http/escape.hpp"

#include <curl/curl.h>

#include <memory>
#include <stdexcept>

namespace gpufleet::kube {

std::string escape(std::string_view text) {
  if (text.empty()) return {};  // curl takes a length of zero for a C string
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!escaped) throw std::length_error("a name or a selector is too long for a URL");
  return escaped.get();
}

}  // namespace gpufleet::kube
