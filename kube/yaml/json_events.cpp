#include "kube/yaml/json_events.hpp"

#include <utf8/core.h>
#include <yaml-cpp/mark.h>

#include <algorithm>
#include <iterator>

#include "base/json.hpp"

namespace gpufleet::kube {
namespace {

/// The JSON parser does not tell where it is, so its iterators keep their place where the caller can see it.
struct SharedCursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char** place;

  reference operator*() const { return **place; }
  SharedCursor& operator++() {
    ++*place;
    return *this;
  }
  bool operator==(const SharedCursor& other) const { return *place == *other.place; }
};

class JsonEvents final : public nlohmann::json_sax<Json> {
 public:
  JsonEvents(std::string_view text, YAML::EventHandler& handler)
      : begin_(text.data()), end_(begin_ + text.size()), next_(begin_), counted_(begin_), handler_(handler) {
    if (utf8::starts_with_bom(begin_, end_)) next_ += sizeof utf8::bom;
  }

  bool read_all() {
    for (;;) {
      next_ = std::find_if(next_, end_, [](char byte) { return std::string_view(" \t\r\n").find(byte) == npos; });
      if (next_ == end_) return true;
      if (*next_ != '{' && *next_ != '[') return false;
      handler_.OnDocumentStart(mark());
      if (!Json::sax_parse(SharedCursor{&next_}, SharedCursor{&end_}, this, Json::input_format_t::json,
                           /*strict=*/false)) {
        return false;
      }
      handler_.OnDocumentEnd();
    }
  }

  bool null() override { return plain("null"); }
  bool boolean(bool value) override { return plain(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return plain(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return plain(std::to_string(value)); }
  bool number_float(number_float_t /*value*/, const std::string& text) override { return plain(text); }
  bool string(std::string& text) override { return scalar("tag:yaml.org,2002:str", text); }
  bool key(std::string& text) override { return string(text); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override {
    handler_.OnMapStart(mark(), "?", YAML::NullAnchor, YAML::EmitterStyle::Flow);
    return true;
  }
  bool end_object() override {
    handler_.OnMapEnd();
    return true;
  }
  bool start_array(std::size_t /*size*/) override {
    handler_.OnSequenceStart(mark(), "?", YAML::NullAnchor, YAML::EmitterStyle::Flow);
    return true;
  }
  bool end_array() override {
    handler_.OnSequenceEnd();
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  /// A line end that was read last is not counted yet: the parser looks one byte past a number.
  YAML::Mark mark() {
    const char* upto = next_ > counted_ ? next_ - 1 : counted_;
    mark_.line += static_cast<int>(std::count(counted_, upto, '\n'));
    mark_.pos = static_cast<int>(next_ - begin_);
    counted_ = upto;
    return mark_;
  }
  bool scalar(const std::string& tag, const std::string& text) {
    handler_.OnScalar(mark(), tag, YAML::NullAnchor, text);
    return true;
  }
  bool plain(const std::string& text) { return scalar("?", text); }

  const char* begin_;
  const char* end_;
  const char* next_;
  const char* counted_;
  YAML::Mark mark_;
  YAML::EventHandler& handler_;
};

}  // namespace

bool read_as_json(std::string_view text, YAML::EventHandler& handler) {
  return JsonEvents(text, handler).read_all();
}

}  // namespace gpufleet::kube
