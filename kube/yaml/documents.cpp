#include "kube/yaml/documents.hpp"

#include <fmt/format.h>
#include <utf8/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <istream>
#include <optional>
#include <streambuf>
#include <utility>

#include "base/file.hpp"
#include "base/text.hpp"
#include "kube/yaml/json_events.hpp"
#include "kube/yaml/yaml_scalar.hpp"

namespace gpufleet::kube {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::size_t max_yaml_depth = 100;
/// What a file may grow to in memory once its aliases are expanded.
constexpr std::size_t max_yaml_weight = std::size_t{128} << 20;
constexpr std::size_t yaml_value_weight = 128;
constexpr std::size_t max_marks_ahead = 350'000;

/// yaml-cpp may hold all tokens inside a pair of brackets before its first event, so the builder's limits would come
/// gigabytes late. This gives it the text in pieces, and ends early if it reads too far without an event.
class MeteredText final : public std::streambuf {
 public:
  MeteredText(std::string_view text, const std::size_t& progress) : rest_(text), progress_(progress) {}
  bool cut_short() const { return marks_ > max_marks_ahead; }

 private:
  int_type underflow() override {
    if (cut_short() || rest_.empty()) return traits_type::eof();
    if (std::exchange(seen_progress_, progress_) != progress_) marks_ = 0;
    const std::string_view piece = rest_.substr(0, 4096);
    rest_.remove_prefix(piece.size());
    // Inside brackets, each token but a closing bracket begins with one of these or follows one.
    marks_ += std::count_if(piece.begin(), piece.end(), [](char byte) {
      return std::string_view(",:[{\"'?&*!#").find(byte) != std::string_view::npos;
    });
    char* first = const_cast<char*>(piece.data());
    setg(first, first, first + piece.size());
    return traits_type::to_int_type(*first);
  }

  std::string_view rest_;
  const std::size_t& progress_;
  std::size_t seen_progress_ = 0;
  std::size_t marks_ = 0;
};

/// Builds documents from the parser's events, so that limits hold before anything large exists.
class DocumentBuilder final : public YAML::EventHandler {
 public:
  DocumentBuilder(std::string_view bytes, std::string file) : bytes_(bytes), file_(std::move(file)) {}
  std::vector<Document> take() { return std::move(documents_); }
  /// Grows with every value.
  const std::size_t& weight() const { return weight_; }
  int last_line() const { return last_line_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // On a stray comma, yaml-cpp reports empty documents for ever.
    if (mark.pos == last_start_) throw YAML::ParserException(mark, "unexpected character");
    last_start_ = mark.pos;
    anchors_.clear();
    charge(mark, 2 * sizeof(Document) + file_.size());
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
    last_line_ = mark.line + 1;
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
    if (parent.merging) {
      charge(mark, path.size());  // note_line charges a path once, and this key may be given any number of times
    } else if (parent.value.json.contains(name)) {
      replace_key(mark, path);
    }
  }

  void replace_key(const YAML::Mark& mark, const std::string& path) {
    Document& document = documents_.back();
    for (const std::string& inside : {path + '.', path + '['}) {
      auto line = document.lines.lower_bound(inside);
      while (line != document.lines.end() && line->first.starts_with(inside)) line = document.lines.erase(line);
    }
    const int earlier = std::exchange(document.lines[path], mark.line + 1);
    document.notes.push_back(document.locate(
        error_at(path, fmt::format("the key appears twice, so its value in line {} is dropped", earlier))));
    charge(mark, path.size() + document.notes.back().size());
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
  int last_line_ = 1;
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
    auto line = document.lines.lower_bound(prefix);
    while (line != document.lines.end() && line->first.starts_with(prefix)) {
      auto moved = document.lines.extract(line++);
      moved.key().erase(0, prefix.size() + 1);
      item.lines.insert(std::move(moved));
    }
    if (kind != "List" && item.value.is_object()) {  // the server leaves these out of a typed list's items
      item.value.emplace("kind", kind.substr(0, kind.size() - 4));
      item.value.emplace("apiVersion", text_at(document.value, {"apiVersion"}));
    }
    if (item.value.is_null()) continue;
    item.notes = std::exchange(document.notes, {});
    add_flattened(documents, std::move(item));
  }
}

Failure failure_in(const std::string& file, const YAML::Exception& error) {
  return failure(fmt::format("{}:{}: {}", file, std::max(error.mark.line, 0) + 1, one_line(error.msg)));
}

/// Unset if the text is not JSON. yaml-cpp reads JSON too, but holds a large file in memory many times over.
std::optional<Result<std::vector<Document>>> json_documents(std::string_view text, const std::string& file) {
  DocumentBuilder builder(text, file);
  try {
    if (!read_as_json(text, builder)) return std::nullopt;
  } catch (const YAML::Exception& error) {
    return failure_in(file, error);
  }
  return builder.take();
}

Result<std::vector<Document>> yaml_documents(std::string_view text, const std::string& file) {
  DocumentBuilder builder(text, file);
  MeteredText metered(text, builder.weight());
  const auto too_long = [&] {
    return failure(fmt::format("{}:{}: a value has more than {} punctuation marks; use block style or plain JSON", file,
                               builder.last_line(), max_marks_ahead));
  };
  try {
    std::istream input(&metered);
    YAML::Parser parser(input);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    return metered.cut_short() ? too_long() : failure_in(file, error);
  }
  if (metered.cut_short()) return too_long();
  return builder.take();
}

}  // namespace

std::string Document::locate(const Error& error) const {
  std::string path = error.field;
  while (!path.empty() && !lines.contains(path)) {
    const std::size_t cut = path.find_last_of(".[");
    path.resize(cut == std::string::npos ? 0 : cut);
  }
  const auto line = lines.find(path);
  // Both parts may quote the file, whose escape characters must not reach a terminal.
  const Error printable = error_at(one_line(error.field), one_line(error.cause, error.cause.size()));
  return fmt::format("{}:{}: {}", one_line(file), line == lines.end() ? 1 : line->second, printable);
}

Result<std::vector<Document>> parse_documents(std::string_view text, const std::string& file) {
  if (text.size() > max_file_bytes) {
    return failure(fmt::format("{}: larger than the limit of {} MiB", file, max_file_bytes >> 20));
  }
  auto json = json_documents(text, file);
  auto read = json ? std::move(*json) : yaml_documents(text, file);
  if (!read) return read;
  std::vector<Document> documents;
  documents.reserve(read->size());
  for (Document& document : *read) add_flattened(documents, std::move(document));
  return documents;
}

Result<std::vector<Document>> read_documents(const std::filesystem::path& file) {
  const auto bytes = read_file(file);
  if (!bytes) return failure(bytes.error());
  return parse_documents(*bytes, file == "-" ? "<stdin>" : file.string());
}

}  // namespace gpufleet::kube
