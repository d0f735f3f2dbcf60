#pragma once

#include <fmt/format.h>
#include <openssl/ssl.h>

#include <array>
#include <csignal>

#include "tests/support/certificate.hpp"
#include "tests/support/loopback.hpp"

namespace gpufleet::kube {

/// HTTP/1.1 over TLS, on loopback. It answers with the request that it got, but for the paths /stall, /cut, /stream
/// and /busy, and with 401 to the token "stale". HTTP/2 is tested against the real API server.
class TlsServer {
 public:
  explicit TlsServer(const support::Certificate& certificate)
      : context_(make_context(certificate)), listener_([this](int socket) { serve(socket); }) {}

  int port() const { return listener_.port(); }
  std::string url() const { return fmt::format("https://127.0.0.1:{}", port()); }
  std::size_t connections() const { return listener_.accepted(); }

 private:
  static std::shared_ptr<SSL_CTX> make_context(const support::Certificate& certificate) {
    std::signal(SIGPIPE, SIG_IGN);
    std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
    SSL_CTX_use_certificate(context.get(), certificate.x509.get());
    SSL_CTX_use_PrivateKey(context.get(), certificate.key.get());
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
    SSL_CTX_set_num_tickets(context.get(), 0);
    return context;
  }

  static std::string reply_to(const std::string& request) {
    const auto has = [&](const char* text) { return request.find(text) != std::string::npos; };
    if (has("Bearer stale")) return "HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno";
    if (has("/stall")) return "";
    if (has("/stream")) return "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n";
    if (has("/cut")) return "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\npart";
    if (has("/busy")) return "HTTP/1.1 429 Busy\r\nRetry-After: 0\r\nContent-Length: 4\r\n\r\nbusy";
    return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", request.size(), request);
  }

  void serve(int socket) const {
    const std::unique_ptr<SSL, void (*)(SSL*)> tls(SSL_new(context_.get()), SSL_free);
    SSL_set_fd(tls.get(), socket);
    if (SSL_accept(tls.get()) != 1) return;
    std::array<char, 16384> chunk{};
    // libcurl writes a small request in one piece.
    for (int size = 0; (size = SSL_read(tls.get(), chunk.data(), chunk.size())) > 0;) {
      std::string request(chunk.data(), size);
      if (const X509* client = SSL_get0_peer_certificate(tls.get())) {
        request += X509_NAME_oneline(X509_get_subject_name(client), chunk.data(), chunk.size());
      }
      const std::string reply = reply_to(request);
      if (!reply.empty()) SSL_write(tls.get(), reply.data(), static_cast<int>(reply.size()));
      if (request.find("/cut") != std::string::npos) return;
    }
  }

  std::shared_ptr<SSL_CTX> context_;
  support::Listener listener_;
};

}  // namespace gpufleet::kube
