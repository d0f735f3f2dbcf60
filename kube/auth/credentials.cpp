#include "kube/auth/credentials.hpp"

#include <utf8/core.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"

namespace gpufleet::kube {
namespace {

using namespace std::chrono_literals;

Result<std::string> read_source(const Source& source) {
  if (source.file.empty()) return source.data;
  auto text = read_file(source.file);
  if (!text) return text;
  if (!utf8::is_valid(text->begin(), text->end())) return failure(source.file + " is not UTF-8; save it as UTF-8");
  if (utf8::starts_with_bom(text->begin(), text->end())) text->erase(0, sizeof utf8::bom);
  if (trim(*text).empty()) return failure(source.file + " is empty");
  return text;
}

Result<Identity> read_sources(const CredentialSources& sources) {
  auto authority = read_source(sources.authority);
  auto certificate = read_source(sources.certificate);
  auto key = read_source(sources.key);
  auto token = read_source(sources.token);
  if (!token && !sources.token.data.empty()) token = sources.token.data;
  for (const auto* value : {&authority, &certificate, &key, &token}) {
    if (!*value) return failure(value->error());
  }
  return Identity{std::move(*authority), std::move(*certificate), std::move(*key), std::move(*token)};
}

}  // namespace

Result<Identity> Credentials::read(SteadyTime now) {
  auto identity = read_sources(sources_);
  if (!identity) return identity;
  if (sources_.exec) {
    if (now >= issued_until_) {
      const auto asked = std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now());
      auto issued = run_exec_plugin(*sources_.exec, identity->authority);
      if (!issued) return failure(issued.error());
      issued_ = std::move(*issued);
      issued_until_ = issued_.expires ? now + std::max<Duration>(*issued_.expires - asked, 1s) : SteadyTime::max();
    }
    identity->token = issued_.token;
    identity->certificate = issued_.certificate;
    identity->key = issued_.key;
  }
  identity->token = std::string(trim(identity->token));
  if (std::any_of(identity->token.begin(), identity->token.end(), [](char byte) { return byte < ' ' || byte > '~'; })) {
    return failure("the token has a line break or another character that no token has; check how it was copied");
  }
  return identity;
}

Result<std::shared_ptr<const Identity>> Credentials::current(SteadyTime now) {
  const std::lock_guard lock(mutex_);
  if (now >= read_again_) {
    const auto started = std::chrono::steady_clock::now();
    if (auto identity = read(now)) {
      if (!identity_ || *identity_ != *identity) identity_ = std::make_shared<const Identity>(std::move(*identity));
      read_again_ = std::min<SteadyTime>(now + 1min, sources_.exec ? issued_until_ : SteadyTime::max());
    } else {
      error_ = identity.error().message();
      if (sources_.exec) identity_.reset();  // it has expired or was refused, and the plugin's error says more
      read_again_ = now + std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now() - started) + 2s;
    }
  }
  if (!identity_) return failure(error_);
  return identity_;
}

void Credentials::refused(const std::shared_ptr<const Identity>& identity, SteadyTime now) {
  const std::lock_guard lock(mutex_);
  if (identity != identity_ || now < heed_refusals_from_) return;
  heed_refusals_from_ = now + 1s;
  read_again_ = issued_until_ = SteadyTime::min();
}

}  // namespace gpufleet::kube
