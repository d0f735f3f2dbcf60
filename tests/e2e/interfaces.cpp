#include "tests/e2e/interfaces.hpp"

#include <fmt/format.h>

#include <regex>
#include <sstream>

namespace gpufleet::e2e {
namespace {

/// The first group of each match.
lab::Names matches_in(const std::string& text, const std::regex& pattern) {
  return {std::sregex_token_iterator(text.begin(), text.end(), pattern, 1), std::sregex_token_iterator()};
}

using Visitor = std::function<void(const std::string& path, const Json& value)>;

void visit_values(const Json& value, const std::string& path, const Visitor& visit) {
  visit(path, value);
  if (!value.is_structured()) return;
  for (const auto& [key, member] : value.items()) {
    visit_values(member, value.is_array() ? path + "[]" : fmt::format("{}.{}", path, key), visit);
  }
}

void visit_schema(const Json& root, const Json& schema, const std::string& path, const Visitor& visit) {
  visit(path, schema);
  if (schema.contains("$ref")) {
    visit_schema(root, root.at(Json::json_pointer(text_at(schema, {"$ref"}).substr(1))), path, visit);
  }
  if (schema.contains("else")) visit_schema(root, schema["else"], path, visit);
  for (const Json& part : at(schema, {"allOf"})) visit_schema(root, part, path, visit);
  if (schema.contains("items")) visit_schema(root, schema["items"], path + "[]", visit);
  for (const auto& [key, member] : at(schema, {"properties"}).items()) {
    visit_schema(root, member, fmt::format("{}.{}", path, key), visit);
  }
}

/// `usage` is such as "-o,--output TEXT:{json,text}=text".
void add_flag(const std::string& command, const std::string& usage, lab::NameSet& lines) {
  for (const std::string& name : matches_in(usage.substr(0, usage.find(' ')), std::regex("([^,]+)"))) {
    const auto flag = fmt::format("flag {} {}", command, name);
    lines.insert(flag);
    for (const std::string& choice : matches_in(usage, std::regex(R"([{,]([^{,}]+)(?=[^{]*\}))"))) {
      lines.insert(fmt::format("{} may be {}", flag, choice));
    }
    // A default image may get newer.
    for (const std::string& value : matches_in(usage, std::regex("=([^/]+)$"))) {
      lines.insert(fmt::format("{} defaults to {}", flag, value));
    }
  }
}

void add_fields_of_crd(const Json& crd, lab::NameSet& lines) {
  for (const std::string& name : texts_at(crd, {"spec", "names", "shortNames"})) lines.insert("short-name " + name);
  for (const Json& version : at(crd, {"spec", "versions"})) {
    const auto kind = fmt::format("{}/{}", text_at(crd, {"spec", "names", "plural"}), text_at(version, {"name"}));
    visit_schema({}, at(version, {"schema", "openAPIV3Schema"}), "", [&](const std::string& path, const Json& schema) {
      if (path.empty()) return;
      const auto field = fmt::format("field {} {}", kind, path);
      lines.insert(fmt::format("{} {}", field, schema.value("type", "int-or-string")));
      if (schema.contains("default")) lines.insert(fmt::format("{} defaults to {}", field, to_text(schema["default"])));
      for (const Json& value : at(schema, {"enum"})) lines.insert(fmt::format("{} may be {}", field, to_text(value)));
    });
  }
}

}  // namespace

lab::NameSet flags_of(const std::string& program) {
  const std::string help = lab::run({program, "--help"}).out;
  lab::Names commands = matches_in(help, std::regex("\n  ([a-z]+)   "));
  commands.emplace_back();
  lab::NameSet lines;
  for (const std::string& command : commands) {
    const std::string text = command.empty() ? help : lab::run({program, command, "--help"}).out;
    for (const std::string& usage : matches_in(text, std::regex("\n  (-[-a-z,]+( [^ \n]+)?)"))) {
      add_flag(command.empty() ? "gpufleet" : command, usage, lines);
    }
  }
  return lines;
}

lab::NameSet values_and_fields_of(const std::filesystem::path& chart) {
  lab::NameSet lines;
  const Visitor add_value = [&](const std::string& path, const Json&) {
    if (!path.empty()) lines.insert("value " + path);
  };
  visit_values(lab::first_document_of(chart / "values.yaml"), "", add_value);
  const Json schema = Json::parse(lab::read_file(chart / "values.schema.json"));
  visit_schema(schema, schema, "", add_value);
  for (const auto& file : std::filesystem::directory_iterator(chart / "crds")) {
    add_fields_of_crd(lab::first_document_of(file), lines);
  }
  return lines;
}

lab::NameSet json_fields_of(const std::string& command, const Json& output) {
  lab::NameSet lines;
  visit_values(output, "", [&](const std::string& path, const Json& value) {
    if (!path.empty() && !value.is_null()) lines.insert(fmt::format("json {} {} {}", command, path, value.type_name()));
  });
  return lines;
}

lab::NameSet metrics_of(const std::string& scrape) {
  constexpr std::string_view declaration = "# TYPE ";
  const std::regex label(R"([{,](\w+)=")");
  lab::NameSet lines;
  std::istringstream text(scrape);
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with(declaration)) lines.insert("metric " + line.substr(declaration.size()));
    for (const std::string& name : matches_in(line, label)) {
      lines.insert(fmt::format("metric {}{{{}}}", line.substr(0, line.find('{')), name));
    }
  }
  return lines;
}

}  // namespace gpufleet::e2e
