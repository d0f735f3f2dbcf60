#include "kube/yaml/yaml_writer.hpp"

#include <yaml-cpp/emitter.h>

#include <algorithm>
#include <cctype>

#include "base/check.hpp"
#include "kube/yaml/yaml_scalar.hpp"

namespace gpufleet::kube {
namespace {

bool is_printable_ascii(char byte) {
  return byte >= ' ' && byte <= '~';
}

/// The emitter quotes what YAML's syntax forbids, but not what a reader would take for another type.
bool stays_text_unquoted(const std::string& text) {
  if (!plain_scalar(text).is_string() || !std::all_of(text.begin(), text.end(), is_printable_ascii)) return false;
  // Other readers take 2026-01-31 for a date and 22:00 for a number, and give .inf, << and = meanings of their own.
  if (std::isdigit(text[0]) != 0) return text.find_first_of("-:") == std::string::npos;
  const bool option = text.starts_with("--") && std::isalpha(text[2]) != 0;
  return std::isalpha(text[0]) != 0 || text[0] == '/' || text[0] == '_' || option;
}

/// The emitter's only block is `|`, whose text must start with no white space and end in exactly one newline.
bool fits_literal_block(const std::string& text) {
  if (!text.ends_with('\n') || text.ends_with("\n\n") || text[0] == ' ' || text[0] == '\n') return false;
  return std::all_of(text.begin(), text.end(), [](char byte) { return byte == '\n' || is_printable_ascii(byte); });
}

void emit_text(YAML::Emitter& out, const std::string& text) {
  if (!stays_text_unquoted(text)) out << YAML::DoubleQuoted;
  if (text.find('\x7F') != std::string::npos) out << YAML::EscapeNonAscii;  // kubectl refuses a raw DEL
  out << text;
}

void emit_value(YAML::Emitter& out, const Json& value) {
  if (value.is_structured() && value.empty()) out << YAML::Flow;
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& member : value.items()) {
      emit_text(out, member.key());
      emit_value(out, member.value());
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const Json& item : value) emit_value(out, item);
    out << YAML::EndSeq;
  } else if (value.is_null()) {
    out << YAML::LowerNull << YAML::Null;
  } else if (!value.is_string()) {
    out << to_text(value);
  } else if (const auto& text = value.get_ref<const std::string&>(); fits_literal_block(text)) {
    out << YAML::Literal << text.substr(0, text.size() - 1);  // the line's end supplies the last newline
  } else {
    emit_text(out, text);
  }
}

}  // namespace

std::string to_yaml(const Json& value) {
  YAML::Emitter out;
  emit_value(out, value);
  check(out.good(), "the YAML emitter accepts any JSON value");
  return std::string(out.c_str(), out.size()) + '\n';
}

}  // namespace gpufleet::kube
