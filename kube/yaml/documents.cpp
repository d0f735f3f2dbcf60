#include "kube/yaml/documents.hpp"

#include <fmt/format.h>
#include <utf8/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <utility>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kube/yaml/yaml_scalar.hpp"

namespace gpufleet::kube {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::size_t max_yaml_depth = 100;
/// What a file may grow to in memory once its aliases are expanded.
constexpr std::size_t max_yaml_weight = std::size_t{128} << 20;
constexpr std::size_t yaml_value_weight = 128;
/// yaml-cpp holds all tokens inside brackets before its first event, so the builder's limits would come gigabytes late.
constexpr std::ptrdiff_t max_yaml_brackets = 1'000'000;

/// Builds documents from the parser's events, so that limits hold before anything large exists.
class DocumentBuilder final : public YAML::EventHandler {
 public:
  DocumentBuilder(std::string_view bytes, std::string file) : bytes_(bytes), file_(std::move(file)) {}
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
    // yaml-cpp passes such bytes on, and they would reach the cluster as replacement characters.
    if (!utf8::is_valid(text.begin(), text.end())) {
      throw YAML::ParserException(mark, "the text is not UTF-8 or UTF-16; save it as UTF-8");
    }
    if (tag == "!" && is_never_closed(mark, text)) throw YAML::ParserException(mark, "a quote is never closed");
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

  /// yaml-cpp takes all up to the file's last line end for the text of such a quote, and reports nothing.
  bool is_never_closed(const YAML::Mark& mark, const std::string& text) const {
    const std::string_view rest = bytes_.substr(std::min<std::size_t>(mark.pos, bytes_.size()));
    const bool quoted = rest.starts_with('"') || rest.starts_with('\'');
    return quoted && (text.ends_with(' ') || text.ends_with('\n')) &&
           rest.find(rest.front(), 1) == std::string_view::npos;
  }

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
    std::string name = key.is_string() ? key.get<std::string>() : to_text(key);
    // Files joined with `---` each bring their byte order mark, and yaml-cpp drops only the first.
    if (open_.size() == 1 && name.starts_with(byte_order_mark)) name.erase(0, byte_order_mark.size());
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

  std::string_view bytes_;
  std::string file_;
  std::vector<Document> documents_;
  std::vector<Container> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  std::size_t weight_ = 0;
  int last_start_ = -1;
};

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

std::string Document::locate(const Error& error) const {
  std::string path = error.field;
  while (!path.empty() && !lines.contains(path)) {
    const std::size_t cut = path.find_last_of(".[");
    path.resize(cut == std::string::npos ? 0 : cut);
  }
  const auto line = lines.find(path);
  return fmt::format("{}:{}: {}", file, line == lines.end() ? 1 : line->second, error);
}

Result<std::vector<Document>> parse_documents(std::string_view text, const std::string& file) {
  if (text.size() > max_file_bytes) {
    return failure(fmt::format("{}: larger than the limit of {} MiB", file, max_file_bytes >> 20));
  }
  if (std::count(text.begin(), text.end(), '[') + std::count(text.begin(), text.end(), '{') > max_yaml_brackets) {
    return failure(fmt::format("{}: more than the limit of {} opening brackets", file, max_yaml_brackets));
  }
  DocumentBuilder builder(text, file);
  try {
    std::istringstream input{std::string(text)};
    YAML::Parser parser(input);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    return failure(fmt::format("{}:{}: {}", file, std::max(error.mark.line, 0) + 1, one_line(error.msg)));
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
