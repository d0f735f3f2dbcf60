#include "kube/yaml/documents.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <charconv>
#include <optional>
#include <sstream>

#include "kube/yaml/text.hpp"
#include "kube/yaml/yaml_scalar.hpp"

namespace gpufleet::kube {
namespace {

constexpr std::size_t max_yaml_depth = 100;
/// What a file may grow to in memory once its aliases are expanded.
constexpr std::size_t max_yaml_weight = std::size_t{128} << 20;
constexpr std::size_t yaml_value_weight = 128;

/// Builds documents from the parser's events, so that limits hold before anything large exists.
class DocumentBuilder final : public YAML::EventHandler {
 public:
  explicit DocumentBuilder(std::string file) : file_(std::move(file)) {}
  std::vector<Document> take() { return std::move(documents_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // On a stray comma, yaml-cpp reports empty documents for ever.
    if (mark.pos == last_start_) throw YAML::ParserException(mark, "unexpected character");
    last_start_ = mark.pos;
    anchors_.clear();
    documents_.push_back({nullptr, file_, {}});
  }
  void OnDocumentEnd() override {
    if (documents_.back().value.is_null()) documents_.pop_back();
  }
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { leaf(mark, anchor, {nullptr}); }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw YAML::ParserException(mark, "an alias refers to a value that contains it");
    check_depth(mark, found->second.height);
    leaf(mark, YAML::NullAnchor, found->second);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const bool typed = tag == "?" || tag.ends_with(":int") || tag.ends_with(":float") || tag.ends_with(":bool") ||
                       tag.ends_with(":null");
    if (wants_key()) open_.back().merging = tag == "?" && text == "<<";
    leaf(mark, anchor, {typed ? plain_scalar(text) : Json(text), yaml_value_weight + text.size()});
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor, Json::array());
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor, Json::object());
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Value {
    Json json;
    std::size_t weight = yaml_value_weight;
    std::size_t height = 0;
  };
  struct Container {
    Value value;
    YAML::Mark mark;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::string path;
    std::optional<std::string> key;  // read, and waiting for its value
    bool merging = false;
    Json merged = Json::object();
  };

  bool wants_key() const { return !open_.empty() && open_.back().value.json.is_object() && !open_.back().key; }

  void charge(const YAML::Mark& mark, std::size_t weight) {
    weight_ += weight;
    if (weight_ > max_yaml_weight) throw YAML::ParserException(mark, "too many values, counting those behind aliases");
  }

  void check_depth(const YAML::Mark& mark, std::size_t more) const {
    if (open_.size() + more <= max_yaml_depth) return;
    throw YAML::ParserException(mark, fmt::format("nested more than {} levels deep", max_yaml_depth));
  }

  /// Notes the line of the value that comes next, unless its key already has, and returns its path.
  std::string note_line(const YAML::Mark& mark) {
    std::string path;
    if (!open_.empty()) {
      const Container& parent = open_.back();
      path = parent.key ? fmt::format("{}{}{}", parent.path, parent.path.empty() ? "" : ".", *parent.key)
                        : fmt::format("{}[{}]", parent.path, parent.value.json.size());
    }
    if (documents_.back().lines.emplace(path, mark.line + 1).second) charge(mark, path.size());
    return path;
  }

  void leaf(const YAML::Mark& mark, YAML::anchor_t anchor, const Value& value) {
    charge(mark, value.weight);
    if (!wants_key()) note_line(mark);
    place(mark, anchor, value);
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor, Json empty) {
    check_depth(mark, 1);
    charge(mark, yaml_value_weight);
    Container container;
    container.value = {std::move(empty), yaml_value_weight, 1};
    container.mark = mark;
    container.anchor = anchor;
    container.path = note_line(mark);
    open_.push_back(std::move(container));
  }

  void close() {
    Container done = std::move(open_.back());
    open_.pop_back();
    for (const auto& item : done.merged.items()) done.value.json.emplace(item.key(), std::move(item.value()));
    place(done.mark, done.anchor, std::move(done.value));
  }

  void place(const YAML::Mark& mark, YAML::anchor_t anchor, Value value) {
    if (anchor != YAML::NullAnchor) {
      charge(mark, value.weight);
      anchors_[anchor] = value;
    }
    if (open_.empty()) {
      documents_.back().value = std::move(value.json);
      return;
    }
    Container& parent = open_.back();
    parent.value.weight += value.weight;
    parent.value.height = std::max(parent.value.height, value.height + 1);
    if (parent.value.json.is_array()) {
      parent.value.json.push_back(std::move(value.json));
    } else if (!parent.key) {
      set_key(mark, value.json);
    } else {
      if (std::exchange(parent.merging, false)) {
        merge(mark, parent.merged, std::move(value.json));
      } else {
        parent.value.json[*parent.key] = std::move(value.json);
      }
      parent.key.reset();
    }
  }

  void set_key(const YAML::Mark& mark, const Json& key) {
    if (key.is_structured() || key.is_null()) {
      throw YAML::ParserException(mark, "a key must be text; is this a template that was not rendered?");
    }
    Container& parent = open_.back();
    const std::string name = key.is_string() ? key.get<std::string>() : to_text(key);
    parent.key = name;
    const std::string path = note_line(mark);
    if (parent.value.json.contains(name)) throw YAML::ParserException(mark, path + ": the key appears twice");
  }

  static void merge(const YAML::Mark& mark, Json& merged, Json sources) {
    if (!sources.is_array()) sources = Json::array({std::move(sources)});
    for (Json& source : sources) {
      if (!source.is_object()) throw YAML::ParserException(mark, "<< takes a mapping or a list of mappings");
      for (const auto& item : source.items()) merged.emplace(item.key(), std::move(item.value()));
    }
  }

  std::string file_;
  std::vector<Document> documents_;
  std::vector<Container> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  std::size_t weight_ = 0;
  int last_start_ = -1;
};

/// yaml-cpp reads far ahead before it reports an open bracket, so a flood of them is refused first.
void refuse_bracket_flood(std::string_view text) {
  YAML::Mark mark;
  std::size_t depth = 0;
  for (const char byte : text) {
    if (byte == '\n') ++mark.line;
    if ((byte == ']' || byte == '}') && depth > 0) --depth;
    if ((byte == '[' || byte == '{') && ++depth > 100 * max_yaml_depth) {
      throw YAML::ParserException(mark, fmt::format("nested more than {} levels deep", max_yaml_depth));
    }
  }
}

/// JSON writes a character beyond U+FFFF as two escapes, and YAML as one.
std::string join_surrogates(std::string_view text) {
  const auto unit = [&](std::size_t index) {
    std::uint32_t code = 0;
    if (index + 6 <= text.size() && text.substr(index, 2) == "\\u") {
      std::from_chars(text.data() + index + 2, text.data() + index + 6, code, 16);
    }
    return code;
  };
  std::string joined;
  for (std::size_t index = 0; index < text.size();) {
    if ((unit(index) & 0xFC00) == 0xD800 && (unit(index + 6) & 0xFC00) == 0xDC00) {
      joined += fmt::format("\\U{:08X}", 0x10000 + ((unit(index) & 0x3FF) << 10 | (unit(index + 6) & 0x3FF)));
      index += 12;
    } else {
      const std::size_t size = text[index] == '\\' ? 2 : 1;
      joined += text.substr(index, size);
      index += size;
    }
  }
  return joined;
}

std::string for_yaml_parser(std::string text) {
  if (trim(text).starts_with('{')) text = join_surrogates(text);
  // yaml-cpp accepts an unclosed quote if only blank lines follow it, but not if a comment does.
  const std::size_t last = text.find_last_not_of(" \t");
  if (last != std::string::npos && text[last] == '\n') text.replace(last + 1, std::string::npos, "#");
  return text;
}

/// yaml-cpp's own words say little about mistakes that cannot be seen, or that come with pasting.
std::string yaml_cause(const YAML::Exception& error, const std::string& text) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) return "a quote is never closed";
  std::istringstream lines(text);
  std::string previous;
  std::string line;
  for (int number = 0; number <= error.mark.line; ++number) {
    previous.swap(line);
    if (!std::getline(lines, line)) line.clear();
  }
  if (line.starts_with("```")) return "a Markdown fence; remove it";
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string::npos && !trim(text).starts_with('{')) {
    return error.msg + "; indent with spaces, not tabs";
  }
  if ((previous + line).find("\u00a0") == std::string::npos) return error.msg;
  return error.msg + "; replace the no-break space on this line or the one before";
}

void add_flattened(std::vector<Document>& documents, Document document) {
  const std::string kind = text_at(document.value, {"kind"});
  const Json& items = at(document.value, {"items"});
  if (!kind.ends_with("List") || !document.value.contains("items") || !(items.is_array() || items.is_null())) {
    documents.push_back(std::move(document));
    return;
  }
  for (std::size_t index = 0; index < items.size(); ++index) {
    Document item{std::move(document.value["items"][index]), document.file, {}};
    const std::string prefix = fmt::format("items[{}]", index);
    for (auto line = document.lines.lower_bound(prefix); line != document.lines.end(); ++line) {
      if (!line->first.starts_with(prefix)) break;
      item.lines.emplace(line->first.substr(std::min(line->first.size(), prefix.size() + 1)), line->second);
    }
    if (kind != "List" && item.value.is_object()) {  // the server leaves these out of a typed list's items
      item.value.emplace("kind", kind.substr(0, kind.size() - 4));
      item.value.emplace("apiVersion", text_at(document.value, {"apiVersion"}));
    }
    if (!item.value.is_null()) add_flattened(documents, std::move(item));
  }
}

}  // namespace

std::string Document::locate(std::string_view problem) const {
  std::string path(problem.substr(0, problem.find(':')));
  while (!path.empty() && !lines.contains(path)) {
    const std::size_t cut = path.find_last_of(".[");
    path.resize(cut == std::string::npos ? 0 : cut);
  }
  const auto line = lines.find(path);
  return fmt::format("{}:{}: {}", file, line == lines.end() ? 1 : line->second, problem);
}

Result<std::vector<Document>> parse_documents(std::string_view text, const std::string& file) {
  if (text.size() > max_file_bytes) {
    return failure(fmt::format("{}: larger than the limit of {} MiB", file, max_file_bytes >> 20));
  }
  auto clean = normalise_text(text);
  if (!clean) return failure(file + ":" + clean.error().message());
  DocumentBuilder builder(file);
  try {
    refuse_bracket_flood(*clean);
    std::istringstream input(for_yaml_parser(*clean));
    YAML::Parser parser(input);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const std::string cause = yaml_cause(error, *clean);
    return failure(fmt::format("{}:{}: {}", file, std::max(error.mark.line, 0) + 1, one_line(cause)));
  }
  std::vector<Document> documents;
  for (Document& document : builder.take()) add_flattened(documents, std::move(document));
  return documents;
}

Result<std::vector<Document>> read_documents(const std::filesystem::path& file) {
  const auto bytes = read_file(file);
  if (!bytes) return failure(bytes.error());
  return parse_documents(*bytes, file == "-" ? "<stdin>" : file.string());
}

}  // namespace gpufleet::kube
