#pragma once

// Credentials for one lab. Elliptic keys take a millisecond to make, where the servers' own RSA keys take a second.

#include <string>

namespace gpufleet::lab {

struct Identity {
  std::string key_pem;
  std::string certificate_pem;  // self-signed, for 127.0.0.1, localhost and the other address
};

Identity make_identity(const std::string& other_address = {});
std::string random_token();

}  // namespace gpufleet::lab
