#pragma once

#include <fmt/format.h>
#include <openssl/ssl.h>

#include <array>
#include <csignal>

#include "lab/api.hpp"
#include "tests/support/certificate.hpp"
#include "tests/support/loopback.hpp"

namespace gpufleet::e2e {

/// A validating webhook on loopback. While it lives, it refuses the controller's requests that match its rule.
class Webhook {
 public:
  /// `rule` has apiGroups and resources. `status` is the refusal; with null, the webhook itself fails.
  Webhook(lab::Api& api, Json rule, Json status, const std::string& user) : api_(api), status_(std::move(status)) {
    std::signal(SIGPIPE, SIG_IGN);
    SSL_CTX_use_certificate(context_.get(), certificate_.x509.get());
    SSL_CTX_use_PrivateKey(context_.get(), certificate_.key.get());
    const std::string pem = certificate_.pem();
    std::string bundle(pem.size() * 2, '\0');
    bundle.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(bundle.data()),
                                  reinterpret_cast<const unsigned char*>(pem.data()), static_cast<int>(pem.size())));
    rule.update({{"apiVersions", Json::array({"*"})}, {"operations", Json::array({"*"})}});
    const Json on_trial{{"apiGroups", Json::array({""})},
                        {"apiVersions", Json::array({"v1"})},
                        {"operations", Json::array({"CREATE"})},
                        {"resources", Json::array({"podtemplates"})}};
    const Json condition{{"name", "user"},
                         {"expression", fmt::format("request.userInfo.username == '{}' || request.dryRun", user)}};
    const Json hook{
        {"name", "hook.example.com"},
        {"admissionReviewVersions", Json::array({"v1"})},
        {"sideEffects", "None"},
        {"rules", Json::array({rule, on_trial})},
        {"matchConditions", Json::array({condition})},
        {"clientConfig", {{"url", fmt::format("https://127.0.0.1:{}/", listener_.port())}, {"caBundle", bundle}}}};
    api_.create({{"apiVersion", kind.api_version},
                 {"kind", kind.kind},
                 {"metadata", {{"name", "hook"}}},
                 {"webhooks", Json::array({hook})}});
    lab::wait_until("the webhook to take effect", [this] { return !admits_trial(); });
  }

  ~Webhook() { api_.send({.method = "DELETE", .path = kind.path({}, "hook")}); }
  Webhook(const Webhook&) = delete;
  Webhook& operator=(const Webhook&) = delete;

 private:
  static constexpr kube::Resource kind{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration",
                                       "validatingwebhookconfigurations"};

  bool admits_trial() {
    const kube::Response response = api_.send(
        {.method = "POST",
         .path = "/api/v1/namespaces/default/podtemplates?dryRun=All",
         .body =
             R"({"metadata": {"name": "a"}, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}})"});
    return response.body.find("hook.example.com") == std::string::npos;
  }

  void serve(int socket) const {
    const std::unique_ptr<SSL, void (*)(SSL*)> tls(SSL_new(context_.get()), SSL_free);
    SSL_set_fd(tls.get(), socket);
    if (SSL_accept(tls.get()) != 1) return;
    std::string request;
    Json review;
    std::array<char, 16384> chunk{};
    while (!review.is_object()) {
      const int size = SSL_read(tls.get(), chunk.data(), chunk.size());
      if (size <= 0) return;
      request.append(chunk.data(), size);
      review = Json::parse(request.substr(std::min(request.size(), request.find("\r\n\r\n"))), nullptr, false);
    }
    review["response"] = {{"uid", review["request"]["uid"]}, {"allowed", false}, {"status", status_}};
    review.erase("request");
    const std::string body = to_text(review);
    const std::string reply = fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
        status_.is_null() ? "503 Down" : "200 OK", body.size(), body);
    SSL_write(tls.get(), reply.data(), static_cast<int>(reply.size()));
  }

  lab::Api& api_;
  Json status_;
  support::Certificate certificate_{"hook"};
  std::shared_ptr<SSL_CTX> context_{SSL_CTX_new(TLS_server_method()), SSL_CTX_free};
  support::Listener listener_{[this](int socket) { serve(socket); }};
};

}  // namespace gpufleet::e2e
