#include "metrics/http_server.hpp"

#include <civetweb.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <future>
#include <mutex>

namespace gpufleet::metrics {
namespace {

/// The address in civetweb's syntax, in which commas, plus signs and letters after the port have other meanings.
Result<std::string> listening_port(const std::string& address) {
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
  return host.empty() ? std::to_string(port) : address;
}

class CivetServer final : public HttpServer {
 public:
  CivetServer(std::string own_host, Pages pages) : own_host_(std::move(own_host)), pages_(std::move(pages)) {}
  CivetServer(const CivetServer&) = delete;
  CivetServer& operator=(const CivetServer&) = delete;
  ~CivetServer() override {
    if (context_ == nullptr) return;
    // civetweb notices a stop only when its two-second poll returns, which a connection hastens.
    const int own_port = CivetServer::port();
    const auto stopped = std::async(std::launch::async, mg_stop, context_);
    while (stopped.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
      std::array<char, 128> error{};
      mg_close_connection(mg_connect_client(own_host_.c_str(), own_port, 0, error.data(), error.size()));
    }
  }

  bool start(const std::string& port) {
    mg_callbacks callbacks{};
    callbacks.begin_request = [](mg_connection* connection) { return of(connection).answer(connection); };
    callbacks.log_message = [](const mg_connection* connection, const char* message) {
      of(connection).remember(message);
      return 1;
    };
    // With two threads, the short timeout is what keeps silent clients from starving the probes.
    std::array<const char*, 7> options{"listening_ports",    port.c_str(), "num_threads", "2",
                                       "request_timeout_ms", "2000",       nullptr};
    complaint_.clear();
    starting_ = true;
    context_ = mg_start(&callbacks, this, options.data());
    const std::lock_guard lock(mutex_);
    starting_ = false;
    return context_ != nullptr;
  }

  /// Why start() failed.
  const std::string& complaint() const { return complaint_; }

  int port() const override {
    mg_server_port bound{};
    return mg_get_server_ports(context_, 1, &bound) == 1 ? bound.port : 0;
  }

 private:
  static CivetServer& of(const mg_connection* connection) {
    return *static_cast<CivetServer*>(mg_get_user_data(mg_get_context(connection)));
  }

  void remember(const char* message) {
    const std::lock_guard lock(mutex_);
    if (starting_ && complaint_.empty()) complaint_ = message;
  }

  static int reply(mg_connection* connection, int status, std::string_view body) {
    const auto head = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
        "Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
        status, mg_get_response_code_text(connection, status), body.size());
    mg_write(connection, head.data(), head.size());
    if (std::string_view(mg_get_request_info(connection)->request_method) != "HEAD") {
      mg_write(connection, body.data(), body.size());
    }
    return status;
  }

  int answer(mg_connection* connection) const {
    const auto* request = mg_get_request_info(connection);
    const auto page = pages_.find(request->local_uri != nullptr ? request->local_uri : "");
    if (page == pages_.end()) return reply(connection, 404, "not found");
    const std::string_view method = request->request_method;
    if (method != "GET" && method != "HEAD") return reply(connection, 405, "only GET is served");
    try {
      const auto text = page->second();
      return text ? reply(connection, 200, *text) : reply(connection, 503, text.error().message());
    } catch (const std::exception& error) {  // it cannot unwind through civetweb
      return reply(connection, 500, error.what());
    }
  }

  const std::string own_host_;
  const Pages pages_;
  mg_context* context_ = nullptr;
  std::mutex mutex_;
  bool starting_ = false;
  std::string complaint_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::listen(const std::string& address, Pages pages) {
  const auto port = listening_port(address);
  if (!port) return failure(port.error());
  static std::once_flag initialised;
  std::call_once(initialised, [] { mg_init_library(0); });

  const std::string host = address.substr(0, address.rfind(':'));
  auto server = std::make_unique<CivetServer>(host.empty() ? "127.0.0.1" : host, std::move(pages));
  // "+8080" takes IPv4 and IPv6, and fails on a host that has no IPv6.
  const bool started = (host.empty() && server->start("+" + *port)) || server->start(*port);
  if (!started) return failure(fmt::format("cannot listen on {}: {}", address, server->complaint()));
  return std::unique_ptr<HttpServer>(std::move(server));
}

}  // namespace gpufleet::metrics
