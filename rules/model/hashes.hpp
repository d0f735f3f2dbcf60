#pragma once

// One type for each kind of hash, so that the compiler refuses to compare two of different kinds.

#include <string>
#include <string_view>

namespace gpufleet::rules {

/// Empty stands for none. `Of` only tells the kinds apart.
template <class Of>
class Hash {
 public:
  Hash() = default;
  explicit Hash(std::string_view text) : text_(text) {}
  template <std::size_t Size>
  Hash(const char (&literal)[Size]) : text_(literal) {}

  const std::string& text() const { return text_; }
  bool empty() const { return text_.empty(); }
  bool operator==(const Hash&) const = default;
  bool operator<(const Hash& other) const { return text_ < other.text_; }

 private:
  std::string text_;
};

/// Of the fields of a driver's spec that reach its pods. A RolloutPolicy's status stores it as `revision`.
using SpecHash = Hash<struct OfSpec>;
/// Of a spec, a pool's platform and the cluster state that the spec refers to: all that a template is made from.
using InputsHash = Hash<struct OfInputs>;
/// Of a pod template, leaving out its node selector.
using TemplateHash = Hash<struct OfTemplate>;
/// Kubernetes' own hash of a template: the label controller-revision-hash of a pod or a ControllerRevision.
using RevisionHash = Hash<struct OfRevision>;
/// DRIVER_CONFIG_DIGEST. Two driver pods with the same one can use the same loaded kernel modules.
using Digest = Hash<struct OfDriverConfig>;

}  // namespace gpufleet::rules
