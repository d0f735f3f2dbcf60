#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "kube/auth/exec_plugin.hpp"

namespace gpufleet::kube {

/// A value that is given in place, or in a file that may be replaced while we run. The file wins.
struct Source {
  std::string data;
  std::string file;
  bool empty() const { return data.empty() && file.empty(); }
};

struct CredentialSources {
  Source authority;  // PEM; empty: the system's store
  Source certificate;
  Source key;
  Source token;
  std::optional<ExecPlugin> exec;
};

/// What one request is sent with.
struct Identity {
  std::string authority;
  std::string certificate;
  std::string key;
  std::string token;
  bool operator==(const Identity&) const = default;
};

/// Follows rotation. Any thread may call; a call blocks while an exec plugin runs.
class Credentials {
 public:
  explicit Credentials(CredentialSources sources) : sources_(std::move(sources)) {}

  /// Files are read again every minute, and the last good values outlive a failure to read them.
  /// The pointer changes only when a value does.
  Result<std::shared_ptr<const Identity>> current(SteadyTime now);
  /// The server refused `identity`, or its certificate could not be verified. The next call of `current` reads the
  /// sources again, but at most once a second.
  void refused(const std::shared_ptr<const Identity>& identity, SteadyTime now);

 private:
  Result<Identity> read(SteadyTime now);

  const CredentialSources sources_;
  std::mutex mutex_;
  std::shared_ptr<const Identity> identity_;
  std::string error_;
  SteadyTime read_again_ = SteadyTime::min();
  SteadyTime heed_refusals_from_ = SteadyTime::min();
  ExecCredential issued_;
  SteadyTime issued_until_ = SteadyTime::min();
};

}  // namespace gpufleet::kube
