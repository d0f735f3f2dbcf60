#include "rules/model/labels.hpp"

#include <algorithm>

namespace gpufleet::rules {

Labels::Labels(std::vector<Entry> entries, std::shared_ptr<const Labels> shared) : shared_(std::move(shared)) {
  if (entries.empty()) return;
  // The API server sends them sorted.
  if (!std::is_sorted(entries.begin(), entries.end())) std::sort(entries.begin(), entries.end());
  std::size_t size = entries.size();
  for (const auto& [key, value] : entries) size += key.size() + value.size();
  text_.reserve(size);
  bounds_.reserve(2 * entries.size() + 1);
  for (const auto& [key, value] : entries) text_.push_back(tag_of_key(key));
  bounds_.push_back(static_cast<std::uint32_t>(text_.size()));
  for (const auto& [key, value] : entries) {
    for (const std::string_view part : {key, value}) {
      text_.insert(text_.end(), part.begin(), part.end());
      bounds_.push_back(static_cast<std::uint32_t>(text_.size()));
    }
  }
}

Labels::Entry Labels::entry(std::size_t index) const {
  const std::uint32_t* bound = &bounds_[2 * index];
  return {{text_.data() + bound[0], bound[1] - bound[0]}, {text_.data() + bound[1], bound[2] - bound[1]}};
}

std::optional<std::string_view> Labels::find(std::string_view key, char tag) const {
  for (const Labels* layer = this; layer != nullptr; layer = layer->shared_.get()) {
    const std::string_view tags(layer->text_.data(), layer->own_size());
    for (auto index = tags.find(tag); index != std::string_view::npos; index = tags.find(tag, index + 1)) {
      if (const auto [candidate, value] = layer->entry(index); candidate == key) return value;
    }
  }
  return std::nullopt;
}

bool Labels::contains_all(const StringMap& wanted) const {
  return std::all_of(wanted.begin(), wanted.end(), [&](const auto& pair) { return find(pair.first) == pair.second; });
}

std::vector<Labels::Entry> Labels::entries() const {
  std::vector<Entry> all = shared_ ? shared_->entries() : std::vector<Entry>{};
  for (std::size_t index = 0; index < own_size(); ++index) all.push_back(entry(index));
  if (shared_) std::sort(all.begin(), all.end());
  return all;
}

bool Labels::operator==(const Labels& other) const {
  if (shared_ == other.shared_) return text_ == other.text_ && bounds_ == other.bounds_;
  return size() == other.size() && is_within(other);
}

bool Labels::is_within(const Labels& other) const {
  for (std::size_t index = 0; index < own_size(); ++index) {
    if (const auto [key, value] = entry(index); other.find(key) != value) return false;
  }
  return !shared_ || shared_->is_within(other);
}

bool Labels::is_made_of(const std::vector<Entry>& entries, const Labels* shared) const {
  if (shared != shared_.get() || entries.size() != own_size()) return false;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (entry(index) != entries[index]) return false;
  }
  return true;
}

}  // namespace gpufleet::rules
