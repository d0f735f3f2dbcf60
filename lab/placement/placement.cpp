#include "lab/placement/placement.hpp"

#include <algorithm>

namespace gpufleet::placement {
namespace {

constexpr const char* required = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr const char* cordon_taint = "node.kubernetes.io/unschedulable";

template <class Predicate>
bool all_in(const Json& list, const Predicate& holds) {
  return std::all_of(list.begin(), list.end(), holds);
}

template <class Predicate>
bool any_in(const Json& list, const Predicate& holds) {
  return std::any_of(list.begin(), list.end(), holds);
}

bool has_all(const Json& labels, const Json& wanted) {
  for (auto entry = wanted.begin(); entry != wanted.end(); ++entry) {
    if (at(labels, {entry.key()}) != *entry) return false;
  }
  return true;
}

/// `value` is null if the key is absent.
bool meets(const Json& requirement, const Json& value) {
  const std::string operation = text_at(requirement, {"operator"});
  const bool listed = any_in(at(requirement, {"values"}), [&](const Json& one) { return one == value; });
  if (operation == "In") return listed;
  if (operation == "NotIn") return !listed;
  if (operation == "Exists") return !value.is_null();
  if (operation == "DoesNotExist") return value.is_null();
  throw std::invalid_argument("the simulated scheduler has no operator " + operation);
}

bool meets_expressions(const Json& term, const Json& labels) {
  return all_in(at(term, {"matchExpressions"}),
                [&](const Json& one) { return meets(one, at(labels, {text_at(one, {"key"})})); });
}

bool tolerates(const Json& pod, const Json& taint) {
  return any_in(at(pod, {"tolerations"}), [&](const Json& toleration) {
    const auto same = [&](const char* field) { return text_at(toleration, {field}) == text_at(taint, {field}); };
    const auto covers = [&](const char* field) { return text_at(toleration, {field}).empty() || same(field); };
    return covers("key") && covers("effect") && (text_at(toleration, {"operator"}) == "Exists" || same("value"));
  });
}

bool tolerates_each(const Json& pod, const Json& taints, std::string_view effect) {
  return all_in(taints,
                [&](const Json& taint) { return text_at(taint, {"effect"}) != effect || tolerates(pod, taint); });
}

}  // namespace

bool is_gated(const Json& pod) {
  return !at(pod, {"schedulingGates"}).empty();
}

bool selects(const Json& pod, std::string_view node_name, const Json& node_labels) {
  if (!has_all(node_labels, at(pod, {"nodeSelector"}))) return false;
  const Json& terms = at(pod, {"affinity", "nodeAffinity", required, "nodeSelectorTerms"});
  return terms.empty() || any_in(terms, [&](const Json& term) {
           return meets_expressions(term, node_labels) &&
                  all_in(at(term, {"matchFields"}), [&](const Json& field) { return meets(field, node_name); });
         });
}

bool may_enter(const Json& pod, const Json& taints) {
  return tolerates_each(pod, taints, "NoSchedule") && may_stay(pod, taints);
}

bool may_stay(const Json& pod, const Json& taints) {
  return tolerates_each(pod, taints, "NoExecute");
}

bool tolerates_cordon(const Json& pod) {
  static const Json taint{{"key", cordon_taint}, {"effect", "NoSchedule"}};
  return tolerates(pod, taint);
}

bool repels(const Json& pod, const Json& other_labels) {
  return any_in(at(pod, {"affinity", "podAntiAffinity", required}), [&](const Json& term) {
    const Json& selector = at(term, {"labelSelector"});
    return !selector.is_null() && has_all(other_labels, at(selector, {"matchLabels"})) &&
           meets_expressions(selector, other_labels);
  });
}

Json daemon_tolerations(const Json& pod) {
  Json tolerations = at(pod, {"tolerations"});
  const auto add = [&](const char* key, const char* effect) {
    Json& toleration = tolerations.emplace_back();
    toleration["key"] = key;
    toleration["operator"] = "Exists";
    toleration["effect"] = effect;
  };
  for (const char* key : {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}) add(key, "NoExecute");
  for (const char* key : {"node.kubernetes.io/disk-pressure", "node.kubernetes.io/memory-pressure",
                          "node.kubernetes.io/pid-pressure", cordon_taint}) {
    add(key, "NoSchedule");
  }
  if (flag_at(pod, {"hostNetwork"})) add("node.kubernetes.io/network-unavailable", "NoSchedule");
  return tolerations;
}

}  // namespace gpufleet::placement
