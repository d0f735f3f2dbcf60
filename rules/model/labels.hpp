#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace gpufleet::rules {

/// An immutable string map packed into one buffer. A node has a hundred labels, and a fleet thousands of nodes.
class Labels {
 public:
  using Entry = std::pair<std::string_view, std::string_view>;

  Labels() = default;
  Labels(std::initializer_list<Entry> entries) : Labels(std::vector<Entry>(entries)) {}
  explicit Labels(const StringMap& map) : Labels(std::vector<Entry>(map.begin(), map.end())) {}
  /// `shared` holds further entries, with other keys, that many objects have in common.
  explicit Labels(std::vector<Entry> entries, std::shared_ptr<const Labels> shared = nullptr);

  std::optional<std::string_view> find(std::string_view key) const { return find(key, tag_of_key(key)); }
  std::string_view get(std::string_view key) const { return find(key).value_or(""); }
  bool has(std::string_view key) const { return find(key).has_value(); }
  bool is_true(std::string_view key) const { return get(key) == "true"; }
  bool contains_all(const StringMap& wanted) const;
  std::vector<Entry> entries() const;  // sorted by key
  bool operator==(const Labels& other) const;
  /// Whether the constructor would make this of those arguments. False if the entries are not in key order.
  bool is_made_of(const std::vector<Entry>& entries, const Labels* shared) const;

 private:
  /// Keys share long prefixes, so a search by comparing them is slow. This byte tells most of them apart.
  /// Most keys are constants, whose tags the compiler works out.
  static char tag_of_key(std::string_view key) {
    const auto from_end = [&](std::size_t back) -> std::size_t {
      return key.size() < back ? 0 : static_cast<unsigned char>(key[key.size() - back]);
    };
    return static_cast<char>(((key.size() * 31 + from_end(3)) * 31 + from_end(2)) * 31 + from_end(1));
  }

  std::optional<std::string_view> find(std::string_view key, char tag) const;
  std::size_t own_size() const { return bounds_.size() / 2; }
  std::size_t size() const { return own_size() + (shared_ ? shared_->size() : 0); }
  Entry entry(std::size_t index) const;
  bool is_within(const Labels& other) const;

  std::vector<char> text_;             // a tag for each key, and then key, value, key, value, ... in key order
  std::vector<std::uint32_t> bounds_;  // where each key and value starts, then the end
  std::shared_ptr<const Labels> shared_;
};

}  // namespace gpufleet::rules
