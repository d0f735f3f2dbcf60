#include "rules/model/upgrade_record.hpp"

#include <array>

#include "base/json.hpp"

namespace gpufleet::rules {
namespace {

constexpr std::array<std::string_view, 3> mode_names{"full", "in-place", "requested"};
constexpr std::array<std::string_view, 4> failure_names{"", "eviction", "restart", "validation"};

template <class Choice, std::size_t Count>
Choice choice_named(const std::array<std::string_view, Count>& names, std::string_view name, Choice otherwise) {
  const auto* found = std::find(names.begin(), names.end(), name);
  return found == names.end() ? otherwise : static_cast<Choice>(found - names.begin());
}

}  // namespace

std::optional<UpgradeRecord> UpgradeRecord::parse(std::string_view stored) {
  const Json json = Json::parse(stored, nullptr, false);
  const auto since = parse_time(text_at(json, {"since"}));
  if (!since) return std::nullopt;
  return UpgradeRecord{
      .slot = text_at(json, {"slot"}),
      .mode = choice_named(mode_names, text_at(json, {"mode"}), UpgradeRecord::Mode::requested),
      .owner = text_at(json, {"owner"}),
      .pool = text_at(json, {"pool"}),
      .since = *since,
      .attempt = TemplateHash(text_at(json, {"attempt"})),
      .spec_hash = SpecHash(text_at(json, {"revision"})),
      .digest = Digest(text_at(json, {"digest"})),
      .replacing = text_at(json, {"replacing"}),
      .held = flag_at(json, {"held"}),
      .failure = choice_named(failure_names, text_at(json, {"failure"}), UpgradeRecord::Failure::none),
      .failed_evictions = static_cast<int>(std::clamp<std::int64_t>(number_at(json, {"failedEvictions"}), 0, 1000))};
}

std::string UpgradeRecord::text() const {
  Json json = {{"since", format_time(since)}};
  const auto put = [&](const char* key, std::string_view value) {
    if (!value.empty()) json[key] = value;
  };
  put("slot", slot);
  put("mode", mode_names[static_cast<std::size_t>(mode)]);
  put("owner", owner);
  put("pool", pool);
  put("attempt", attempt.text());
  put("revision", spec_hash.text());
  put("digest", digest.text());
  put("replacing", replacing);
  put("failure", failure_names[static_cast<std::size_t>(failure)]);
  if (held) json["held"] = true;
  if (failed_evictions > 0) json["failedEvictions"] = failed_evictions;
  return to_text(json);
}

}  // namespace gpufleet::rules
