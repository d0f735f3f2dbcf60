#include "metrics/http_server.hpp"

#include <fmt/format.h>
#include <httplib.h>

#include <charconv>
#include <optional>

#include "metrics/connections.hpp"

namespace gpufleet::metrics {
namespace {

struct ListenAddress {
  std::string host;  // empty: all
  std::uint16_t port = 0;
};

Result<ListenAddress> parse_listen_address(const std::string& address) {
  const auto colon = address.rfind(':');
  const std::string host = address.substr(0, colon);
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  const char* end = address.data() + address.size();
  std::uint16_t port = 0;
  const auto parsed = std::from_chars(address.data() + (colon + 1), end, port);
  if (colon == std::string::npos || parsed.ec != std::errc() || parsed.ptr != end ||
      host.find_first_of(bracketed ? ",+ " : ",+ :") != std::string::npos) {
    return failure(
        fmt::format("\"{}\" is not an address to listen on; write :8080, 127.0.0.1:8080 or [::1]:8080", address));
  }
  return ListenAddress{bracketed ? host.substr(1, host.size() - 2) : host, port};
}

/// A request that has arrived whole, and its answer. cpp-httplib would wait on a socket, with a thread for each.
class BufferStream final : public httplib::Stream {
 public:
  explicit BufferStream(std::string_view request) : unread_(request) {}

  ssize_t read(char* bytes, std::size_t size) override {
    const std::size_t count = unread_.copy(bytes, size);
    unread_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* bytes, std::size_t size) override {
    answer.append(bytes, size);
    return static_cast<ssize_t>(size);
  }
  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return INVALID_SOCKET; }

  std::string answer;

 private:
  std::string_view unread_;
};

void answer_request(const HttpServer::Pages& pages, const httplib::Request& request, httplib::Response& response) {
  const auto reply = [&](int status, std::string body) {
    response.status = status;
    response.body = std::move(body);
  };
  const auto page = pages.find(request.path);
  if (page == pages.end()) return reply(404, "not found");
  if (request.method != "GET" && request.method != "HEAD") return reply(405, "only GET is served");
  try {
    Result<std::string> text = page->second();
    return text ? reply(200, std::move(*text)) : reply(503, text.error().message());
  } catch (const std::exception& error) {
    return reply(500, error.what());
  }
}

class PageServer final : public HttpServer, private httplib::Server {
 public:
  explicit PageServer(Pages pages) {
    set_default_headers({{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}, {"Allow", "GET, HEAD"}});
    set_pre_routing_handler([served = std::move(pages)](const httplib::Request& request, httplib::Response& response) {
      answer_request(served, request, response);
      return HandlerResponse::Handled;
    });
    // The default is SO_REUSEPORT, with which a second server would share a port that is in use.
    set_socket_options([](socket_t listener) {
      const int on = 1;
      setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
  }
  ~PageServer() override {
    connections_.reset();
    if (svr_sock_ != INVALID_SOCKET) close(svr_sock_);
  }

  Result<void> start(const ListenAddress& address) {
    // "::" takes IPv4 too, but fails on a host that has no IPv6.
    int error = bind_to(address.host.empty() ? "::" : address.host, address.port);
    if (error != 0 && error != EADDRINUSE && address.host.empty()) error = bind_to("0.0.0.0", address.port);
    if (error != 0) return failure(std::generic_category().message(error));
    ::listen(svr_sock_, SOMAXCONN);  // the library's backlog is five
    connections_.emplace(svr_sock_, [this](std::string_view request) { return answer(request); });
    return {};
  }

  int port() const override { return port_; }

 private:
  /// Returns zero, or an errno.
  int bind_to(const std::string& host, int wanted_port) {
    errno = 0;
    if (wanted_port == 0) {
      port_ = bind_to_any_port(host);
    } else if (bind_to_port(host, wanted_port)) {
      port_ = wanted_port;
    }
    if (port_ > 0) return 0;
    return errno != 0 ? errno : EADDRNOTAVAIL;  // a name that does not resolve sets none
  }

  std::string answer(std::string_view head) {
    // Compression and byte ranges would cost memory and CPU at the client's choice.
    const auto simplify = [](httplib::Request& request) {
      request.headers.erase("Accept-Encoding");
      request.ranges.clear();
    };
    BufferStream stream(head);
    bool closed = false;
    process_request(stream, /*close_connection=*/true, closed, simplify);
    return std::move(stream.answer);
  }

  int port_ = 0;
  std::optional<Connections> connections_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::listen(const std::string& address, Pages pages) {
  const auto parsed = parse_listen_address(address);
  if (!parsed) return failure(parsed.error());
  auto server = std::make_unique<PageServer>(std::move(pages));
  if (const auto started = server->start(*parsed); !started) {
    return failure(fmt::format("cannot listen on {}: {}", address, started.error()));
  }
  return std::unique_ptr<HttpServer>(std::move(server));
}

}  // namespace gpufleet::metrics
