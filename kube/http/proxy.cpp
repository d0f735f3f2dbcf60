#include "kube/http/proxy.hpp"

#include <arpa/inet.h>

#include <charconv>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <vector>

#include "base/text.hpp"

namespace gpufleet::kube {
namespace {

/// Four bytes or sixteen.
using IpAddress = std::vector<unsigned char>;

std::optional<IpAddress> parse_ip_address(std::string text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  const bool six = text.find(':') != std::string::npos;
  IpAddress address(six ? sizeof(in6_addr) : sizeof(in_addr));
  if (inet_pton(six ? AF_INET6 : AF_INET, text.c_str(), address.data()) != 1) return std::nullopt;
  return address;
}

bool is_in_network(const IpAddress& address, const std::string& prefix, std::string_view length) {
  const auto network = parse_ip_address(prefix);
  std::size_t bits = 0;
  const auto parsed = std::from_chars(length.begin(), length.end(), bits);
  if (parsed.ec != std::errc{} || parsed.ptr != length.end()) return false;
  if (!network || network->size() != address.size() || bits > 8 * address.size()) return false;
  for (std::size_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ (*network)[bit / 8]) & (0x80U >> (bit % 8))) != 0) return false;
  }
  return true;
}

std::string in_small_letters(std::string_view text) {
  std::string small(text);
  for (char& letter : small) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return small;
}

bool entry_covers(std::string entry, const ServerUrl& server) {
  if (entry == "*") return true;
  const auto address = parse_ip_address(server.host);
  if (const auto slash = entry.find('/'); slash != std::string::npos)
    return address && is_in_network(*address, entry.substr(0, slash), entry.substr(slash + 1));
  if (const auto colon = entry.rfind(':'); colon != std::string::npos && !parse_ip_address(entry)) {
    if (colon + 1 < entry.size() && entry.substr(colon + 1) != server.port) return false;
    entry.resize(colon);
  }
  if (address) return parse_ip_address(entry) == address;
  if (entry.starts_with("*.")) entry.erase(0, 1);
  const std::string host = in_small_letters(server.host);
  if (entry.starts_with('.')) return host.ends_with(entry);
  return !entry.empty() && (host == entry || host.ends_with("." + entry));
}

std::string proxy_variable(const char* name) {
  for (const std::string& spelling : {std::string(name), in_small_letters(name)}) {
    if (const char* value = std::getenv(spelling.c_str()); value != nullptr && *value != '\0') return value;
  }
  return "";
}

}  // namespace

bool bypasses_proxy(const ServerUrl& server, std::string_view no_proxy) {
  std::istringstream entries(in_small_letters(no_proxy));
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry_covers(std::string(trim(entry)), server)) return true;
  }
  return false;
}

std::string proxy_for(const ServerUrl& server, const std::string& proxy_url) {
  std::string proxy = proxy_url;
  if (proxy.empty() && !server.loopback() && !bypasses_proxy(server, proxy_variable("NO_PROXY")))
    proxy = proxy_variable(server.tls ? "HTTPS_PROXY" : "HTTP_PROXY");
  if (proxy.starts_with("socks5:")) proxy.insert(6, "h");  // the proxy resolves names, as for kubectl
  return proxy;
}

}  // namespace gpufleet::kube
