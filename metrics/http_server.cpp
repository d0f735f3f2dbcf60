#include "metrics/http_server.hpp"

#include <fmt/format.h>
#include <httplib.h>
#include <spdlog/spdlog.h>

#include <charconv>
#include <chrono>
#include <future>
#include <thread>

namespace gpufleet::metrics {
namespace {

constexpr std::size_t worker_threads = 2;
/// With so few workers, this is what keeps silent clients from starving the probes.
constexpr std::chrono::seconds request_timeout{2};
constexpr std::size_t largest_request = 16384;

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

/// Cuts off a request that is too large or too slow. cpp-httplib would buffer its headers without end.
class LimitedStream final : public httplib::Stream {
 public:
  explicit LimitedStream(httplib::Stream& stream) : stream_(stream) {}

  ssize_t read(char* bytes, std::size_t size) override {
    if (received_ > largest_request || std::chrono::steady_clock::now() > deadline_) return -1;
    received_ += size;
    return stream_.read(bytes, size);
  }
  ssize_t write(const char* bytes, std::size_t size) override { return stream_.write(bytes, size); }
  bool is_readable() const override { return stream_.is_readable(); }
  bool is_writable() const override { return stream_.is_writable(); }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return stream_.socket(); }

 private:
  httplib::Stream& stream_;
  std::size_t received_ = 0;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + request_timeout;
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
    new_task_queue = [this] {
      running_.set_value();
      return new httplib::ThreadPool(worker_threads);
    };
  }
  ~PageServer() override {
    stop();
    if (acceptor_.joinable()) acceptor_.join();
  }

  Result<void> start(const ListenAddress& address) {
    // "::" takes IPv4 too, but fails on a host that has no IPv6.
    int error = bind_to(address.host.empty() ? "::" : address.host, address.port);
    if (error != 0 && error != EADDRINUSE && address.host.empty()) error = bind_to("0.0.0.0", address.port);
    if (error != 0) return failure(std::generic_category().message(error));
    ::listen(svr_sock_, SOMAXCONN);  // the library's backlog is five
    const std::future<void> running = running_.get_future();
    acceptor_ = std::thread([this] {
      if (!listen_after_bind()) spdlog::error("the HTTP server on port {} no longer accepts connections", port_);
    });
    running.wait();  // before that, stop() would do nothing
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

  /// Serves one request, so that no idle connection holds a worker.
  bool process_and_close_socket(socket_t client) override {
    // Compression and byte ranges would cost memory and CPU at the client's choice.
    const auto simplify = [](httplib::Request& request) {
      request.headers.erase("Accept-Encoding");
      request.ranges.clear();
    };
    const auto serve = [&](httplib::Stream& stream) {
      LimitedStream limited(stream);
      bool closed = false;
      return process_request(limited, /*close_connection=*/true, closed, simplify);
    };
    const auto seconds = request_timeout.count();
    const bool stopping = svr_sock_ == INVALID_SOCKET;
    const bool served = !stopping && httplib::detail::process_client_socket(client, seconds, 0, seconds, 0, serve);
    shutdown(client, SHUT_RDWR);
    close(client);
    return served;
  }

  int port_ = 0;
  std::promise<void> running_;
  std::thread acceptor_;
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
