#pragma once

#include "base/backoff.hpp"
#include "base/check.hpp"
#include "kube/api/gateway.hpp"
#include "kube/api/response.hpp"
#include "kube/api/timer.hpp"

namespace gpufleet::kube {

/// The only way in which an actor writes an object. It keeps one request in flight at most, adopts the server's answer
/// so that a watch which is behind cannot undo it, and backs off after a failure.
///
/// `Object` has a `uid` and a numeric `version`. The caller puts a precondition into each write.
template <class Object>
class Writer {
 public:
  using Ptr = std::shared_ptr<const Object>;
  /// After a success it gets no error and, but for a deletion, the object as this request left it. That may be older
  /// than `latest`. It must not destroy the writer.
  using Done = std::function<void(const std::optional<ApiError>& error, const Ptr& answer)>;

  using Decode = std::function<Result<Ptr>(std::string_view json)>;

  struct Options {
    /// Runs on the transport's thread, so that thousands of large answers need not wait in mailboxes.
    Decode decode;
    /// Called after each `Done`, and when a back-off ends.
    std::function<void()> changed;
    /// If set, an answer about another object of the same name counts as not_found.
    bool follows_one_uid = false;
  };

  Writer(Transport& transport, Gateway& gateway, const ExecutorPtr& executor, Options options)
      : transport_(transport),
        gateway_(gateway),
        options_(std::move(options)),
        callbacks_(executor),
        pause_(transport, executor, [this] { options_.changed(); }) {}

  /// The newest that is known of the object, from a watch or an answer. Null if it is not known to exist.
  const Ptr& latest() const { return latest_; }
  /// Takes the object as a watch saw it, unless something newer is known.
  void observe(const Ptr& object) {
    // At an equal version the watch's copy wins, so that the object is held in memory once.
    if (!latest_ || object->version >= latest_->version) latest_ = object;
  }
  void forget() { latest_ = nullptr; }

  bool busy() const { return busy_; }
  bool backing_off() const { return pause_.is_set(); }
  bool ready() const { return !busy_ && !backing_off(); }
  /// How many requests in a row have failed.
  int failures() const { return failures_; }

  /// After a failure it backs off, unless `done` calls `end_backoff`.
  void send(Request request, Lane lane, Done done) {
    const bool deletes = request.method == "DELETE";
    start(std::move(request), lane, deletes ? nullptr : options_.decode, std::move(done));
  }
  /// For a request that takes its turn with this object's, such as one about a Node's pod. Its answer is not read.
  void send_about_another(Request request, Lane lane, Done done) {
    start(std::move(request), lane, nullptr, std::move(done));
  }

  void back_off() { pause_.set_in(backoff.after(++failures_, transport_.jitter())); }
  /// For a failure that waiting would not cure, such as a conflict that a newer version has settled.
  void end_backoff() {
    if (backing_off()) --failures_;
    pause_.set(std::nullopt);
  }

 private:
  static constexpr Backoff backoff{std::chrono::milliseconds(500), std::chrono::seconds(30)};

  void start(Request request, Lane lane, const Decode& decode, Done done) {
    check(!busy_, "an object has one request in flight");
    auto deliver = callbacks_.wrap([this, done = std::move(done)](std::optional<ApiError> error, const Ptr& answer) {
      finish(done, std::move(error), answer);
    });
    gateway_.send(std::move(request), lane, [deliver, decode](const Response& response) {
      if (!response.ok()) return deliver(error_of(response), Ptr());
      const Result<Ptr> answer = decode ? decode(response.body) : Ptr();
      if (!answer) return deliver(ApiError{ApiError::Kind::server_fault, answer.error().message()}, Ptr());
      deliver(std::nullopt, *answer);
    });
    busy_ = true;
    version_when_sent_ = latest_ ? latest_->version : 0;
  }

  void finish(const Done& done, std::optional<ApiError> error, const Ptr& answer) {
    busy_ = false;
    if (answer && answer->version < version_when_sent_) {
      // It counts as a failure, so that nothing is sent in a loop until the term has ended.
      error = ApiError{ApiError::Kind::other, "an answer is older than what was known when it was asked for"};
      gateway_.report_restore(error->message);
    } else if (answer && latest_ && options_.follows_one_uid && answer->uid != latest_->uid) {
      error = ApiError{ApiError::Kind::not_found, "it was replaced under its name"};
    }
    if (error) {
      back_off();
    } else if (!backing_off()) {
      failures_ = 0;
    }
    if (!error && answer && (!latest_ || answer->version > latest_->version)) latest_ = answer;
    done(error, error ? nullptr : answer);
    options_.changed();
  }

  Transport& transport_;
  Gateway& gateway_;
  Options options_;
  Callbacks callbacks_;
  Timer pause_;
  Ptr latest_;
  std::uint64_t version_when_sent_ = 0;
  bool busy_ = false;
  int failures_ = 0;
};

}  // namespace gpufleet::kube
