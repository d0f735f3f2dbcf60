#include <algorithm>

#include "kube/yaml/documents.hpp"
#include "kube/yaml/yaml_scalar.hpp"

namespace gpufleet::kube {
namespace {

bool printable_ascii(char byte) {
  return byte >= ' ' && byte <= '~';
}

bool safe_unquoted(const std::string& text) {
  if (text.empty() || !std::all_of(text.begin(), text.end(), printable_ascii)) return false;
  const bool option = text.size() > 2 && text.starts_with("--") && std::isalpha(text[2]) != 0;
  if (std::isalnum(text[0]) == 0 && text[0] != '/' && text[0] != '_' && !option) return false;
  // Other readers take 2026-01-31 for a date and 22:00 for a number.
  if (std::isdigit(text[0]) != 0 && text.find_first_of("-:") != std::string::npos) return false;
  return !text.ends_with(' ') && !text.ends_with(':') && text.find(": ") == std::string::npos &&
         text.find(" #") == std::string::npos && plain_scalar(text).is_string();
}

bool safe_as_block(const std::string& text) {
  return text.find('\n') != std::string::npos && text[0] != ' ' && text[0] != '\n' && !text.ends_with("\n\n") &&
         !text.ends_with(' ') && text.find(" \n") == std::string::npos &&
         std::all_of(text.begin(), text.end(), [](char byte) { return byte == '\n' || printable_ascii(byte); });
}

std::string inline_yaml(const Json& value) {
  if (!value.is_string()) return to_text(value);
  const auto& text = value.get_ref<const std::string&>();
  if (safe_unquoted(text)) return text;
  // YAML forbids a raw DEL and the C1 controls, which JSON leaves alone.
  std::string quoted;
  const std::string json = to_text(value);
  for (std::size_t index = 0; index < json.size(); ++index) {
    const bool c1 = json[index] == '\xC2' && static_cast<unsigned char>(json[index + 1]) < 0xA0;
    if (c1) ++index;
    if (c1 || json[index] == '\x7F') {
      constexpr std::string_view hex = "0123456789abcdef";
      const auto code = static_cast<unsigned char>(json[index]);
      quoted += {'\\', 'u', '0', '0', hex[code >> 4], hex[code & 15]};
    } else {
      quoted += json[index];
    }
  }
  return quoted;
}

void write_block(std::string& out, std::string_view text, std::size_t indent) {
  out += text.ends_with('\n') ? "|\n" : "|-\n";
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!line.empty()) out.append(indent, ' ').append(line);
    out += '\n';
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
}

bool takes_lines(const Json& value) {
  return value.is_structured() && !value.empty();
}

/// The first line is already indented.
void write_yaml(std::string& out, const Json& value, std::size_t indent) {
  if (!takes_lines(value)) {
    if (indent > 0 && value.is_string() && safe_as_block(value.get_ref<const std::string&>())) {
      write_block(out, value.get_ref<const std::string&>(), indent);
    } else {
      out += inline_yaml(value) + '\n';
    }
    return;
  }
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) out.append(indent, ' ');
    std::size_t inner = indent + 2;
    if (value.is_array()) {
      out += "- ";
    } else if (takes_lines(*item)) {
      if (item->is_array()) inner = indent;
      out.append(inline_yaml(item.key())).append(":\n").append(inner, ' ');
    } else {
      out += inline_yaml(item.key()) + ": ";
    }
    write_yaml(out, *item, inner);
  }
}

}  // namespace

std::string to_yaml(const Json& value) {
  std::string out;
  write_yaml(out, value, 0);
  return out;
}

}  // namespace gpufleet::kube
