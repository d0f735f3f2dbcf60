#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.hpp"

namespace gpufleet::kube {

/// Why a request failed. A response is read into one of these once, and callers decide by its kind.
struct ApiError {
  enum class Kind {
    not_sent,           // it is certain that the server did not get the request
    no_answer,          // a timeout or a broken connection
    unauthorized,       // 401
    forbidden,          // 403, from RBAC, a quota or admission
    not_found,          // 404
    conflict,           // a precondition did not hold: 409, or the test of a JSON patch
    expired,            // 410: the resourceVersion is too old
    invalid,            // the server, or a webhook, rejects what was sent
    too_many_requests,  // 429 from flow control: the server is overloaded, and any request would get it
    eviction_refused,   // 429 from a PodDisruptionBudget
    declined,           // any other 429, or a code that a webhook chose: it concerns this request alone
    cache_behind,       // a read asked for a resourceVersion that the server's cache has not reached
    server_fault,       // any other 5xx
    other,
  };

  Kind kind = Kind::other;
  std::string message;  // one line with the cause, and the cure where it is known; it holds no credential
  std::string pdb;      // the PodDisruptionBudget that refused an eviction, if the server named it
  int status = 0;       // HTTP's, for the few decisions that are finer than the kind; zero with no answer
  std::optional<Duration> retry_after;
  bool misconfigured = false;  // with no answer: certificates or credentials are at fault, so waiting is no cure

  /// Whether the server was heard from at all.
  bool answered() const { return kind != Kind::not_sent && kind != Kind::no_answer; }
  /// A write that failed like this may have been applied, or may yet be.
  bool outcome_unknown() const {
    return kind == Kind::no_answer || kind == Kind::server_fault || kind == Kind::cache_behind;
  }
  /// The server looked at the request and did not apply it. Mere overload does not count.
  bool turned_down() const { return answered() && !outcome_unknown() && kind != Kind::too_many_requests; }
  /// The same write would fail again until a person changes something.
  bool is_refusal() const { return kind == Kind::forbidden || kind == Kind::invalid || kind == Kind::declined; }
  /// Whether people should be told, after so many failures in a row. One 5xx may be a passing fault, but a webhook
  /// that is down gives one every time.
  bool is_worth_quoting(int failures) const { return is_refusal() || (kind == Kind::server_fault && failures > 1); }
  /// Whether the server did nothing, and asks for the same request later.
  bool asks_to_repeat(std::string_view method) const {
    if (kind == Kind::too_many_requests) return true;
    // Admission never sees a read, so its 429 is the server's own, as from a cache that is still being filled.
    return method == "GET" && (status == 429 || (kind == Kind::server_fault && retry_after));
  }
  bool operator==(const ApiError&) const = default;
};

}  // namespace gpufleet::kube
