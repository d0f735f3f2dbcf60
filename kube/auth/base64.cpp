#include "kube/auth/base64.hpp"

#include <openssl/evp.h>

namespace gpufleet::kube {

std::optional<std::string> from_base64(std::string text) {
  std::erase_if(text, [](char byte) { return byte == ' ' || byte == '\n' || byte == '\r'; });
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (size < 3) return std::nullopt;
  bytes.resize(size - static_cast<int>(text.ends_with("=")) - static_cast<int>(text.ends_with("==")));
  return bytes;
}

}  // namespace gpufleet::kube
