#include <fmt/format.h>

#include "rules/driver/render/fields.hpp"
#include "rules/driver/render/pool.hpp"

namespace gpufleet::rules::rendering {
namespace {

/// Whether the text has only digits, lower-case letters and the other characters given.
bool spelled_with(std::string_view text, std::string_view others, bool capitals = false) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
           (capitals && letter >= 'A' && letter <= 'Z') || others.find(letter) != std::string_view::npos;
  });
}

bool is_repository(std::string_view name) {
  for (bool first = true;; first = false) {
    const auto slash = name.find('/');
    const auto part = name.substr(0, slash);
    const bool host = first && slash != std::string_view::npos && spelled_with(part, ".-:[]", true);
    const bool component = spelled_with(part, "._-") && spelled_with(part.substr(0, 1), "") &&
                           spelled_with(part.substr(part.size() - 1), "");
    if (!host && !component) return false;
    if (slash == std::string_view::npos) return true;
    name.remove_prefix(slash + 1);
  }
}

/// [HOST/]PATH[:TAG][@sha256:HEX]
bool is_image_reference(std::string_view image) {
  constexpr auto none = std::string_view::npos;
  if (const auto digest = image.find("@sha256:"); digest != none) {
    const auto hex = image.substr(digest + 8);
    if (hex.size() < 32 || hex.find_first_not_of("0123456789abcdefABCDEF") != none) return false;
    image = image.substr(0, digest);
  }
  if (const auto colon = image.find_last_of(":/"); colon != none && image[colon] == ':') {
    const auto tag = image.substr(colon + 1);
    if (tag.size() > 128 || !spelled_with(tag, "._-", true) || tag[0] == '.' || tag[0] == '-') return false;
    image = image.substr(0, colon);
  }
  return is_repository(image);
}

bool is_pinned(std::string_view image) {
  return image.find("sha256:") != std::string_view::npos;
}

/// The image of a program, with a suffix unless it is pinned by digest.
Result<std::string> image_of(const Program& program, const std::string& suffix) {
  std::string image = program.image;
  if (image.empty() && !program.variable.empty())
    return failure_at(program.field + ".image", "is required, as the controller has no " + program.variable);
  if (image.empty()) return failure_at(program.field + ".image", "is required");
  if (!program.repository.empty() || !program.version.empty()) {
    if (program.repository.empty() || program.version.empty()) {
      return failure_at(program.field + (program.version.empty() ? ".version" : ".repository"),
                        "is required: set repository, image and version, or the whole reference in image");
    }
    const char separator = program.version.starts_with("sha256:") ? '@' : ':';
    image = fmt::format("{}/{}{}{}", program.repository, program.image, separator, program.version);
  }
  if (!is_pinned(image)) image += suffix;
  if (is_image_reference(image)) return image;

  if (!program.variable.empty()) {
    return failure_at(
        program.field + ".image",
        fmt::format("is unset, and {} gives {}, which is not a valid image reference", program.variable, shown(image)));
  }
  const char* culprit = "image";
  if (!program.repository.empty() && is_repository("host/" + program.image))
    culprit = is_repository(program.repository + "/image") ? "version" : "repository";
  return failure_at(program.field + "." + culprit, shown(image) + " is not a valid image reference");
}

Result<std::string> manager_image(const Program& manager, const RenderContext& context) {
  if (!(manager.repository + manager.image + manager.version).empty()) return image_of(manager, "");
  if (!context.manager_image.empty()) return context.manager_image;
  return failure_at(manager.field + ".image", "is required, as the controller has no DRIVER_MANAGER_IMAGE");
}

}  // namespace

Result<Images> resolve_images(const DriverSpec& spec, const Platform& key, const RenderContext& context) {
  const std::string system = "-" + key.os_tag();
  const Result<std::string> unused;
  const auto driver = image_of(spec.driver, spec.precompiled ? "-" + key.kernel + system : system);
  const auto manager = manager_image(spec.manager, context);
  const auto gds = spec.gds ? image_of(*spec.gds, system) : unused;
  const auto gdrcopy = spec.gdrcopy ? image_of(*spec.gdrcopy, system) : unused;
  for (const auto* image : {&driver, &manager, &gds, &gdrcopy}) {
    if (!*image) return failure(image->error());
  }
  if (spec.precompiled && is_pinned(*driver))
    return failure_at(spec.driver.field + ".version",
                      "a precompiled driver has an image for each kernel, so no digest");
  return Images{*driver, *manager, *gds, *gdrcopy};
}

}  // namespace gpufleet::rules::rendering
